#include <gmock/gmock.h>

#include "os/files.h"
#include "os/range_lock.h"
#include "support/scratch.h"

namespace gpuseat::test {
namespace {

TEST(Locks, OnBeeGfsTheyAreLocalUnlessTheMountsClientSaysOtherwise) {
  const Scratch clients;
  const auto option = [&](const char* path) {
    return os::local_lock_option(path,
                                 "/dev/root / ext4 rw 0 0\n"
                                 "beegfs_nodev /my\\040work beegfs rw,cfgFile=/etc/work.conf 0 0\n"
                                 "beegfs_nodev /scratch beegfs rw,cfgFile=/etc/scratch.conf 0 0\n",
                                 clients.path());
  };
  EXPECT_THAT(option("/scratch/j"), testing::HasSubstr("tuneUseGlobalFileLocks"));
  for (const auto& [name, global] : {std::pair("work", 0), {"scratch", 1}}) {
    const std::string client = sformat("{}/{}", clients.path(), name);
    os::make_directories(client);
    os::write_user_file(client + "/config",
                        sformat("cfgFile = /etc/{}.conf\ntuneUseGlobalFileLocks = {}\n", name, global));
  }
  EXPECT_EQ(option("/scratch/j"), "");
  EXPECT_THAT(option("/my work/j"), testing::HasSubstr("tuneUseGlobalFileLocks"));
  EXPECT_EQ(option("/home/j"), "");
}

}  // namespace
}  // namespace gpuseat::test
