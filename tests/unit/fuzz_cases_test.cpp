// The fuzzers' seeds and findings, each also cut at a few places.
#include <gmock/gmock.h>

#include "fuzz/targets.h"
#include "os/files.h"

namespace gpuseat {
namespace {

TEST(FuzzCases, EveryParserTakesOrRefusesThem) {
  for (const fuzz::Target& target : fuzz::targets()) {
    const std::string directory = sformat("{}/tests/fuzz/cases/{}", GPUSEAT_SOURCE_DIR, target.name);
    EXPECT_FALSE(os::list_directory(directory).empty()) << directory;
    for (const std::string& name : os::list_directory(directory)) {
      const std::string bytes = os::read_file(sformat("{}/{}", directory, name)).value_or("");
      for (std::size_t eighths = 0; eighths <= 8; ++eighths)
        EXPECT_NO_THROW(target.run(bytes.substr(0, bytes.size() * eighths / 8))) << directory << "/" << name;
    }
  }
}

}  // namespace
}  // namespace gpuseat
