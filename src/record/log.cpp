#include "record/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace gpuseat::record {
namespace {

/// Ends a line that a crash or a full disk has cut. JSON never holds this byte, ASCII's "cancel".
constexpr std::string_view kCutMark = "\x18\n";
constexpr std::string_view kHeadingStart = R"({"format":)";
constexpr std::string_view kNul = "\\u0000";

/// Nothing if a string is not UTF-8 or may hold a NUL.
std::optional<std::string> plain_line(const Record& value) {
  try {
    std::string line = value.dump();
    return contains(line, kNul) ? std::nullopt : std::optional(std::move(line));
  } catch (const Record::type_error&) {
    return std::nullopt;
  }
}

/// JSON has no bytes, so one that is not text is written as a NUL and two hex digits.
void escape_bytes(Record& value) {  // NOLINT(misc-no-recursion): as deep as our own records
  if (value.is_structured()) {
    for (Record& item : value) escape_bytes(item);
  } else if (value.is_string() && !plain_line(value)) {
    std::string text;
    for (const char letter : value.get_ref<const std::string&>()) {
      const auto byte = static_cast<unsigned char>(letter);
      text += byte == 0 || byte >= 0x80 ? sformat("{}{:02x}", '\0', byte) : std::string(1, letter);
    }
    value = text;
  }
}

bool restore_bytes(int /*depth*/, Record::parse_event_t event, Record& value) {
  if (event != Record::parse_event_t::value || !value.is_string()) return true;
  const std::string_view text = value.get_ref<const std::string&>();
  std::string bytes;
  for (std::size_t at = 0; at < text.size(); at += text[at] == '\0' ? 3 : 1)
    bytes += text[at] == '\0' ? static_cast<char>(to_int(text.substr(at + 1, 2), 16).value_or(0)) : text[at];
  value = bytes;
  return true;
}

std::string line_of(const Record& record) {
  if (const auto line = plain_line(record)) return *line + "\n";
  Record escaped = record;
  escape_bytes(escaped);
  return escaped.dump() + "\n";
}

Record parse_line(std::string_view line) {
  return Record::parse(line, contains(line, kNul) ? Record::parser_callback_t(restore_bytes) : nullptr,
                       false);
}

std::string heading_of(const Format& format) {
  return line_of({{"format", format.name}, {"version", format.version}});
}

}  // namespace

std::optional<Log> Log::open(const std::string& path, const Format& format, int flags) {
  Log log(path, format, os::Descriptor::open(path, flags | O_APPEND));
  if (!log.file_ && errno == ENOENT) return std::nullopt;
  if (!log.file_) throw log.failure("open");
  log.read_heading();
  return log;
}

Log Log::create(const std::string& path, const Format& format, std::span<const Record> records,
                unsigned mode) {
  Log log(path, format, os::Descriptor::open(path, O_RDWR | O_APPEND | O_CREAT | O_EXCL, mode));
  if (!log.file_) throw log.failure("make");
  try {
    log.append_all(records);
  } catch (const Error&) {
    ::unlink(path.c_str());
    throw;
  }
  return log;
}

void Log::replace(const std::string& path, const Format& format, unsigned mode,
                  const std::function<void(Log&)>& fill) {
  const std::string draft = sformat("{}.{}", path, ::getpid());
  ::unlink(draft.c_str());
  Log log = create(draft, format, {}, mode);
  try {
    fill(log);
    if (::fdatasync(log.file_.get()) != 0 || ::rename(draft.c_str(), path.c_str()) != 0)
      throw log.failure("write");
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

void Log::read_lines(const std::function<bool(std::string_view)>& visit) {
  std::string unread;
  for (std::array<char, 65536> buffer;;) {  // NOLINT(*-member-init): filled by pread
    const ssize_t got = TEMP_FAILURE_RETRY(
        ::pread(file_.get(), buffer.data(), buffer.size(), read_up_to_ + static_cast<off_t>(unread.size())));
    if (got < 0) throw failure("read");
    if (got == 0) return;
    const std::size_t searched = unread.size();
    unread.append(buffer.data(), static_cast<std::size_t>(got));
    std::size_t start = 0;
    for (std::size_t end = unread.find('\n', searched); end != std::string::npos;
         end = unread.find('\n', start)) {
      const std::string_view line = std::string_view(unread).substr(start, end + 1 - start);
      start = end + 1;
      read_up_to_ += static_cast<off_t>(line.size());
      if (!line.ends_with(kCutMark) && !visit(line)) return;
    }
    unread.erase(0, start);
  }
}

void Log::read_heading() {
  if (has_heading_) return;
  read_lines([&](std::string_view line) {
    const Record heading = parse_line(line);
    if (!heading.contains("format") || heading["format"] != format_.name || !heading.contains("version") ||
        !heading["version"].is_number_integer())
      throw Unreadable(sformat("{} is damaged, or is no {} file", quoted(path_), format_.name),
                       "move it away");
    if (heading["version"] > format_.version)
      throw Unreadable(sformat("{} is from a newer gpuseat", quoted(path_)), "use that release");
    has_heading_ = true;
    return false;
  });
}

void Log::read(const std::function<bool(const Record&)>& visit) {
  read_heading();
  if (!has_heading_) return;
  read_lines([&](std::string_view line) {
    // Two writers that both found the file empty have both begun it.
    if (line.starts_with(kHeadingStart) && line == heading_of(format_)) return true;
    try {
      const Record record = parse_line(line);
      damaged_ += record.is_object() && visit(record) ? 0 : 1;
    } catch (const Record::exception&) {
      ++damaged_;
    }
    return true;
  });
}

void Log::append_all(std::span<const Record> records) {
  read_heading();
  const off_t end = size();
  char last = '\n';
  if (end > 0 && ::pread(file_.get(), &last, 1, end - 1) < 0) throw failure("read");
  std::string text(last == '\n' ? "" : kCutMark);
  if (!has_heading_) text += heading_of(format_);
  for (const Record& record : records) text += line_of(record);
  if (!file_.write_all(text)) throw failure("write");
}

void Log::append(const Record& record) { append_all(std::span(&record, 1)); }

void Log::reserve(std::size_t bytes) const {
  if (::fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, size(), static_cast<off_t>(bytes)) != 0 &&
      (errno == ENOSPC || errno == EDQUOT))
    throw failure("write");
}

void Log::sync() const { ::fdatasync(file_.get()); }

off_t Log::size() const { return ::lseek(file_.get(), 0, SEEK_END); }

Error Log::failure(std::string_view verb) const {
  const std::string remedy = os::remedy_for_open(std::string(format_.remedy));
  return {sformat("cannot {} {}: {}", verb, quoted(path_), errno_text(errno)), remedy};
}

}  // namespace gpuseat::record
