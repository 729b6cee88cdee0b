#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <span>

#include "os/descriptor.h"

/// The one encoding of what gpuseat stores: a file of JSON objects, one to a line, that is only added to.
namespace gpuseat::record {

/// An object. Its keys are UTF-8, and its strings hold any bytes.
using Record = nlohmann::ordered_json;

/// What a log's first record names. The texts must outlive the log.
struct Format {
  std::string_view name;  ///< as "gpuseat-job"
  int version = 1;
  std::string_view remedy;  ///< for a file that cannot be read or written
};

/// A file that holds something else than it should, so that it is no use to try again.
class Unreadable : public Error {
 public:
  using Error::Error;
};

/// Writers on one host need no lock, since each append is one write with O_APPEND. Writers on several hosts
/// hold a lock of their own around append(), as a network file system does not append atomically.
class Log {
 public:
  /// `flags` are open(2)'s: O_RDONLY, or O_RDWR to append. Nothing if there is no such file. Throws if it
  /// cannot be opened, or is of another format or a newer version.
  static std::optional<Log> open(const std::string& path, const Format& format, int flags);
  /// A new file with these records, open to append. Throws, and leaves no file, if the name is taken or the
  /// records do not fit.
  static Log create(const std::string& path, const Format& format, std::span<const Record> records = {},
                    unsigned mode = 0600);
  /// For converters: puts what `fill` appends in the place of a file, all of it or none.
  static void replace(const std::string& path, const Format& format, unsigned mode,
                      const std::function<void(Log&)>& fill);

  /// Visits the records that have come since the last call, this object's own too. One counts as damaged if
  /// it is no object, or if `visit` returns false or asks it for a key or a type that it lacks.
  void read(const std::function<bool(const Record&)>& visit);
  [[nodiscard]] int damaged() const { return damaged_; }

  /// Throws if they could not be written. One that was cut is never read.
  void append_all(std::span<const Record> records);
  void append(const Record& record);
  /// Sets room aside for so many more bytes, where the file system can. Throws if the disk is full.
  void reserve(std::size_t bytes) const;
  /// So that it outlasts a power cut. A killed process loses nothing without this.
  void sync() const;

  [[nodiscard]] const os::Descriptor& file() const { return file_; }

 private:
  Log(std::string path, const Format& format, os::Descriptor file)
      : path_(std::move(path)), format_(format), file_(std::move(file)) {}

  /// Stops after a line for which `visit` returns false.
  void read_lines(const std::function<bool(std::string_view)>& visit);
  void read_heading();
  [[nodiscard]] off_t size() const;
  [[nodiscard]] Error failure(std::string_view verb) const;

  std::string path_;
  Format format_;
  os::Descriptor file_;
  off_t read_up_to_ = 0;
  bool has_heading_ = false;
  int damaged_ = 0;
};

}  // namespace gpuseat::record
