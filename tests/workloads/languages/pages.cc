// Page faults inside a C++ template.
#include <cstddef>
#include <cstdlib>

namespace store
{
template <typename T> struct Table {
    __attribute__((noipa)) static void fill(std::size_t count)
    {
        volatile T *cells = static_cast<T *>(std::malloc(count * sizeof(T)));
        for (std::size_t i = 0; i < count; i += 4096 / sizeof(T))
            cells[i] = 1;
        std::free(const_cast<T *>(cells));
    }
};
} // namespace store

int main()
{
    for (int round = 0; round < 4; round++)
        store::Table<long>::fill(8 << 20);
}
