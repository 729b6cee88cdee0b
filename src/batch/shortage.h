#pragma once

#include <string_view>

namespace gpuseat::batch {

enum class Shortage { kNone, kMemory, kContexts };

/// What a program's output says that the GPU had too little of.
struct Complaint {
  Shortage shortage = Shortage::kNone;
  /// It went no further, or left work undone. Otherwise it may have made do with less.
  bool gave_up = false;
};

Complaint complaint_in(std::string_view output);

}  // namespace gpuseat::batch
