#pragma once

#include "monitor/feed.h"

namespace gpuseat::cli {

/// Shows the feed on the terminal until the user leaves or it ends. False if the terminal is unknown or too
/// simple.
bool show_live(monitor::Feed& feed);

}  // namespace gpuseat::cli
