#pragma once

#include "base/text.h"

/// What the SVG and HTML views share.
namespace gpuseat::report {

/// Any bytes as text for an element or an attribute. What is not UTF-8 becomes U+FFFD.
std::string escaped(std::string_view text);
std::string text_at(int x, int y, std::string_view text, std::string_view attributes = "");
/// A whole picture on white, with a title for screen readers.
std::string svg_document(int width, int height, std::string_view title, std::string_view body);

}  // namespace gpuseat::report
