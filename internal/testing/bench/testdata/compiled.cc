// Input for the compiler workload: templates, as in ordinary C++.
#include <map>
#include <regex>
#include <string>

std::map<std::string, int> count_words(const std::string &text) {
    std::map<std::string, int> counts;
    std::regex word("\\w+");
    for (std::sregex_iterator match(text.begin(), text.end(), word), end; match != end; ++match) counts[match->str()]++;
    return counts;
}
