#include "mps/own_daemon.h"

#include <gtest/gtest.h>

#include "mps/control.h"

namespace gpuseat::test {
namespace {

TEST(OwnDaemon, TakesAMissingRuntimeDirectoryForTheWorkOfACleaner) {
  Environment env;
  env.apply(
      {{mps::kPipeVariable, "/no-such-directory/mps"}, {mps::kLogVariable, "/no-such-directory/mps/logs"}});
  EXPECT_THROW(mps::OwnDaemon("false", env, os::Milliseconds(1000)).make_ready(), mps::FilesRemoved);
}

}  // namespace
}  // namespace gpuseat::test
