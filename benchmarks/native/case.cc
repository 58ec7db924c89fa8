#include "case.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "report.h"

size_t Choose(const std::string &word, const std::vector<std::string> &names) {
  const auto found = std::find(names.begin(), names.end(), word);
  if (found == names.end()) Die("unknown word in the plan", word);
  return found - names.begin();
}

std::vector<Case> ReadPlan(const std::string &path) {
  std::ifstream file(path);
  if (!file) Die("cannot read the plan", path);
  std::vector<Case> plan;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Case &c = plan.emplace_back();
    std::string collective, type;
    words >> c.mode >> collective >> type >> c.bytes >> c.offset >> c.repetitions >> c.calls;
    if (!words) Die("bad line in the plan", line);
    c.collective = static_cast<Collective>(
        Choose(collective, {"all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce",
                            "all_to_all", "send_recv"}));
    c.type =
        static_cast<Type>(Choose(type, {"float32", "float64", "float16", "bfloat16", "int32"}));
    for (std::string contender; words >> contender;) c.contenders.push_back(contender);
  }
  return plan;
}
