#include "report/markup.h"

#include "report/table.h"

namespace gpuseat::report {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    result += contains("<>&\"'", std::string(1, letter)) ? sformat("&#{};", +letter) : std::string(1, letter);
  }
  return result;
}

std::string text_at(int x, int y, std::string_view text, std::string_view attributes) {
  return sformat("<text x=\"{}\" y=\"{}\" {}>{}</text>\n", x, y, attributes, escaped(text));
}

std::string svg_document(int width, int height, std::string_view title, std::string_view body) {
  return sformat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
      R"(font-family="sans-serif" font-size="12"><title>{2}</title><rect width="100%" height="100%" fill="#ffffff"/>)"
      "\n{3}</svg>\n",
      width, height, escaped(title), body);
}

}  // namespace gpuseat::report
