#include "settings.h"

#include <err.h>
#include <getopt.h>

#include <cstdio>
#include <cstdlib>
#include <regex>
#include <sstream>

namespace {

constexpr char kUsage[] =
    R"(Times float32 sum all-reduce in dfccl and NCCL, with one process per rank.

  --ranks N          1 to 64; rank r uses GPU r mod the GPU count (default 2)
  --sizes LIST       such as 1K,1000004,16MiB (default 1K to 256M in steps of 4x)
  --repetitions N    timed runs per size and library (default 7)
  --nccl-ctas LIST   caps on NCCL's blocks, in place of NCCL_MAX_CTAS; each size takes the best
  --dfccl-only       leave NCCL out
  --json FILE        append one line per size
  --timeout SECONDS  for the whole run (default 60)
  --count-gpus       print the number of GPUs, and do nothing else
)";

std::vector<std::string> Split(const char *list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  if (items.empty()) errx(2, "a list is empty");
  return items;
}

int ParseCount(const char *flag, const std::string &text, int most) {
  char *end;
  long value = std::strtol(text.c_str(), &end, 10);
  if (*end != '\0' || value < 1 || value > most) {
    errx(2, "%s: '%s' is not a number from 1 to %d", flag, text.c_str(), most);
  }
  return static_cast<int>(value);
}

size_t ParseSize(const std::string &text) {
  static const std::regex kSize(" *([1-9][0-9]{0,11}) *(?:(?:(K)|(M)|(G))i?)?B? *",
                                std::regex::icase);
  std::smatch match;
  if (!std::regex_match(text, match, kSize)) {
    errx(2, "--sizes: '%s' is not a size such as 1000, 4K or 16MiB", text.c_str());
  }
  int shift = match[2].matched ? 10 : match[3].matched ? 20 : match[4].matched ? 30 : 0;
  size_t number = std::stoull(match[1]);
  if (number > size_t{1} << (40 - shift)) errx(2, "--sizes: '%s' is over 1 TiB", text.c_str());
  return ((number << shift) + sizeof(float) - 1) / sizeof(float) * sizeof(float);
}

}  // namespace

Settings ParseSettings(int argc, char **argv) {
  static const option kFlags[] = {
      {"ranks", required_argument, nullptr, 'n'},
      {"sizes", required_argument, nullptr, 's'},
      {"repetitions", required_argument, nullptr, 'r'},
      {"nccl-ctas", required_argument, nullptr, 'c'},
      {"dfccl-only", no_argument, nullptr, 'd'},
      {"json", required_argument, nullptr, 'j'},
      {"timeout", required_argument, nullptr, 't'},
      {"count-gpus", no_argument, nullptr, 'g'},
      {"help", no_argument, nullptr, 'h'},
      {},
  };
  Settings settings;
  bool dfccl_only = false;
  for (int flag; (flag = getopt_long(argc, argv, "h", kFlags, nullptr)) != -1;) {
    switch (flag) {
      case 'n':
        settings.ranks = ParseCount("--ranks", optarg, kMaxRanks);
        break;
      case 's':
        for (const auto &item : Split(optarg)) settings.sizes.push_back(ParseSize(item));
        break;
      case 'r':
        settings.repetitions = ParseCount("--repetitions", optarg, 1000);
        break;
      case 'c':
        settings.nccl_ctas.clear();
        for (const auto &item : Split(optarg)) {
          settings.nccl_ctas.push_back(ParseCount("--nccl-ctas", item, 64));
        }
        break;
      case 'd':
        dfccl_only = true;
        break;
      case 'j':
        settings.json_path = optarg;
        break;
      case 't':
        settings.timeout_seconds = ParseCount("--timeout", optarg, 86400);
        break;
      case 'g':
        settings.count_gpus = true;
        break;
      case 'h':
        std::fputs(kUsage, stdout);
        std::exit(0);
      default:
        errx(2, "see --help");
    }
  }
  if (optind < argc) errx(2, "unexpected argument '%s'", argv[optind]);
  if (dfccl_only) settings.nccl_ctas.clear();
  if (settings.sizes.empty()) {
    for (size_t bytes = 1 << 10; bytes <= 256 << 20; bytes *= 4) settings.sizes.push_back(bytes);
  }
  return settings;
}
