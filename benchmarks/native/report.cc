#include "report.h"

#include <err.h>
#include <fcntl.h>
#include <unistd.h>

namespace {

int file = STDERR_FILENO;
int my_rank = 0;

std::string Quote(const std::string &text) {
  std::string quoted = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c < ' ' || c > '~' ? ' ' : c;
  }
  return quoted + '"';
}

// One write to a file in append mode, so that the lines of several ranks cannot mix.
void Write(const std::string &fields) {
  const std::string line = "{" + fields + "}\n";
  if (write(file, line.data(), line.size()) < 0) warn("writing a report");
}

void Say(const std::string &fields) {
  if (my_rank == 0) Write(fields);
}

}  // namespace

namespace report {

void Open(const std::string &path, int rank) {
  my_rank = rank;
  file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) err(1, "%s", path.c_str());
}

void Activity(const std::string &contender, const std::string &doing) {
  Say("\"contender\": " + Quote(contender) + ", \"doing\": " + Quote(doing));
}

void Fact(const std::string &name, const std::string &value) {
  Say("\"fact\": " + Quote(name) + ", \"value\": " + Quote(value));
}

void Series(const std::string &name, const std::vector<double> &samples, uint64_t wrong) {
  std::string list;
  for (double sample : samples) list += (list.empty() ? "" : ", ") + std::to_string(sample);
  Say("\"series\": " + Quote(name) + ", \"samples\": [" + list +
      "], \"wrong\": " + std::to_string(wrong));
}

void CaseDone() { Say("\"done\": true"); }

}  // namespace report

void Die(const std::string &what, const std::string &why) {
  Write("\"error\": " + Quote("rank " + std::to_string(my_rank) + ": " + what + ": " + why));
  _exit(1);
}
