#include <map>
#include <string>
#include <vector>

namespace shop {
template <class T> __attribute__((noinline)) T *pooled(int count) { return new T[count]; }

struct Index {
    std::map<int, std::vector<std::string>> rows;
    __attribute__((noinline)) void remember(int key);
};

void Index::remember(int key) {
    rows[key].push_back(std::string(1000, 'x'));
}
} // namespace shop

int *volatile kept;

int main() {
    auto *index = new shop::Index;
    for (int key = 0; key < 100; key++) index->remember(key);
    kept = shop::pooled<int>(500);
}
