#pragma once

#include "batch/elastic.h"
#include "reserve/reservation.h"
#include "sources/task_list.h"

/// What joins a batch to the reservation around it.
namespace gpuseat::cli {

/// Has a range of GPUs begin at what the largest task needs.
void fit_range(reserve::Terms& terms, const sources::TaskList& tasks, const Options& seating);
/// As many of its first cards as its range begins with.
Strings least_cards(const reserve::Reservation& reservation, const reserve::Terms& terms);
/// It refers to `reservation`.
batch::Reserved reserved_by(reserve::Reservation& reservation, const reserve::Terms& terms, bool has_script);

}  // namespace gpuseat::cli
