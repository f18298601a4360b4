// Finding the definitions that our hooks stand in front of. dlsym would allocate,
// change what dlerror says, and miss libraries that were opened with RTLD_LOCAL.
#include "client.h"

extern ElfW(Dyn) _DYNAMIC[] __attribute__((visibility("hidden")));

static size_t text_length(const char *text, size_t most) {
    size_t length = 0;
    while (text && length < most && text[length]) length++;
    return length;
}

// Returns what follows the prefix, or null if text does not start with it.
static const char *after_prefix(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return NULL;
    return text;
}

static bool same_text(const char *a, const char *b) {
    const char *rest = after_prefix(a, b);
    return rest && !*rest;
}

static const ElfW(Phdr) *find_segment(const struct dl_phdr_info *module, ElfW(Word) type) {
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == type) return &module->dlpi_phdr[i];
    return NULL;
}

static const ElfW(Dyn) *dynamic_section(const struct dl_phdr_info *module) {
    const ElfW(Phdr) *segment = find_segment(module, PT_DYNAMIC);
    return segment ? (const ElfW(Dyn) *)(module->dlpi_addr + segment->p_vaddr) : NULL;
}

static uintptr_t dynamic_value(const struct dl_phdr_info *module, long tag) {
    for (const ElfW(Dyn) *d = dynamic_section(module); d && d->d_tag != DT_NULL; d++)
        if (d->d_tag == tag) return d->d_un.d_val;
    return 0;
}

// glibc adds the load bias to these in place; musl and the vdso do not.
static const void *dynamic_table(const struct dl_phdr_info *module, long tag) {
    uintptr_t value = dynamic_value(module, tag);
    return (const void *)(value && value < module->dlpi_addr ? value + module->dlpi_addr : value);
}

// Sets [first, end) to the symbols that the module's hash table leaves in question.
static void candidate_symbols(const struct dl_phdr_info *module, const char *name, uint32_t *first, uint32_t *end) {
    const uint32_t *table = dynamic_table(module, DT_GNU_HASH);
    *first = *end = 0;
    if (!table) {
        if ((table = dynamic_table(module, DT_HASH))) *end = table[1];
        return;
    }
    uint32_t hash = 5381, bucket_count = table[0], first_hashed = table[1];
    while (*name) hash = hash * 33 + (unsigned char)*name++;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(uintptr_t) / 4), *chain = buckets + bucket_count;
    if (!bucket_count || buckets[hash % bucket_count] < first_hashed || !buckets[hash % bucket_count]) return;
    *first = *end = buckets[hash % bucket_count];
    while (!(chain[(*end)++ - first_hashed] & 1)) {}
}

static void *module_symbol(const struct dl_phdr_info *module, const char *name) {
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB), *found = NULL;
    const char *strings = dynamic_table(module, DT_STRTAB);
    const uint16_t *versions = dynamic_table(module, DT_VERSYM);
    uint32_t i, end;
    for (candidate_symbols(module, name, &i, &end); i < end; i++) {
        bool old_version = versions && versions[i] & 0x8000;
        if (symbols[i].st_shndx != SHN_UNDEF && same_text(strings + symbols[i].st_name, name) && !(found && old_version))
            found = &symbols[i];
    }
    if (!found) return NULL;
    void *address = (void *)(module->dlpi_addr + found->st_value);
    if (ELF32_ST_TYPE(found->st_info) == STT_GNU_IFUNC) return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return address;
}

static bool is_own(const struct dl_phdr_info *module) { return dynamic_section(module) == _DYNAMIC; }

static int check_injected(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    if (!is_own(module) || !after_prefix(module->dlpi_name, INJECTED_PREFIX)) return 0;
    // Under that name, a debugger would open a descriptor of its own and could wait on it for ever.
    ((char *)module->dlpi_name)[1] = '-';
    return session.injected = true;
}

// Whether the daemon loaded us into a running process, behind every other library.
static bool is_injected(void) { return session.injected || dl_iterate_phdr(check_injected, NULL); }

struct search {
    const char *name;
    bool begun;
    void *found;
};

static int search_module(struct dl_phdr_info *module, size_t size, void *data) {
    struct search *search = data;
    (void)size;
    if (is_own(module)) search->begun = true;
    else if (search->begun) search->found = module_symbol(module, search->name);
    return search->found != NULL;
}

// Returns the first definition in load order that is not ours.
static void *find_symbol(const char *name) {
    struct search search = {name, true, NULL};
    dl_iterate_phdr(search_module, &search);
    return search.found;
}

// Returns the definition that a call would have reached without us.
static void *find_next(const char *name) {
    struct search search = {name, is_injected(), NULL};
    dl_iterate_phdr(search_module, &search);
    return search.found;
}

// The C functions that we wrap. The wrappers have the same names.
#define WRAPPED(X) \
    X(malloc) X(calloc) X(realloc) X(reallocarray) X(free) X(free_sized) X(free_aligned_sized) \
    X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) \
    X(mmap) X(mmap64) X(munmap) X(mremap) X(prctl) X(pthread_setname_np)

#define DECLARE(name) void *name;
static struct { WRAPPED(DECLARE) bool found; } next;

RARE void find_wrapped(void) {
#define FIND(name) STORE(next.name, find_next(#name));
    if (LOAD(next.found)) return;
    WRAPPED(FIND)
    STORE(next.found, true);
}

INLINE void *next_definition(void **slot) {
    if (UNLIKELY(!PEEK(*slot))) find_wrapped();
    return PEEK(*slot);
}

#define NEXT(name) ((__typeof__(&name))next_definition(&next.name))
