#pragma once

#include <cstdlib>
#include <string>

#include "os/files.h"

namespace gpuseat::test {

/// A new directory that goes with its owner.
class Scratch {
 public:
  Scratch() {
    if (::mkdtemp(path_.data()) == nullptr) std::abort();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { os::remove_tree(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string file(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = "/tmp/gpuseat-test-XXXXXX";
};

}  // namespace gpuseat::test
