// Looking up symbols in the loaded modules. dlsym would allocate, change what dlerror
// says, and miss libraries that were opened with RTLD_LOCAL.
#include "client.h"

extern ElfW(Dyn) _DYNAMIC[] __attribute__((visibility("hidden")));
extern struct r_debug _r_debug __attribute__((weak)); // glibc's list of modules

static size_t text_length(const char *text, size_t most) {
    size_t length = 0;
    while (text && length < most && text[length]) length++;
    return length;
}

// Returns what follows the prefix, or null if text does not start with it.
static const char *after_prefix(const char *text, const char *prefix) {
    for (; *prefix; prefix++, text++)
        if (*text != *prefix) return NULL;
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
    for (const ElfW(Dyn) *entry = dynamic_section(module); entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

static const void *dynamic_table(const struct dl_phdr_info *module, long tag) {
    uintptr_t address = dynamic_value(module, tag);
    // glibc adds the load bias to these in place; musl and the vdso do not.
    bool lacks_bias = address && address < module->dlpi_addr;
    return (const void *)(lacks_bias ? address + module->dlpi_addr : address);
}

struct symbol_range {
    uint32_t first, end;
};

// The start of a DT_GNU_HASH table. A Bloom filter, the buckets and the chains follow.
struct gnu_hash {
    uint32_t bucket_count, first_hashed, bloom_words, bloom_shift;
};

// Returns the symbols among which a module defines a name, if it does.
static struct symbol_range candidate_symbols(const struct dl_phdr_info *module, const char *name) {
    const struct symbol_range none = {0, 0};
    const struct gnu_hash *table = dynamic_table(module, DT_GNU_HASH);
    if (!table) {
        const uint32_t *old_table = dynamic_table(module, DT_HASH); // its second word counts the symbols
        return old_table ? (struct symbol_range){0, old_table[1]} : none;
    }
    if (!table->bucket_count) return none;

    uint32_t hash = 5381;
    for (; *name; name++) hash = hash * 33 + (unsigned char)*name;
    const uint32_t *buckets = (const uint32_t *)((const uintptr_t *)(table + 1) + table->bloom_words);
    const uint32_t *chains = buckets + table->bucket_count;
    uint32_t first = buckets[hash % table->bucket_count];
    if (!first || first < table->first_hashed) return none;

    uint32_t last = first;
    while (!(chains[last - table->first_hashed] & 1)) last++; // the low bit ends a chain
    return (struct symbol_range){first, last + 1};
}

// Returns a module's own definition of a name, or null.
static void *module_symbol(const struct dl_phdr_info *module, const char *name) {
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *strings = dynamic_table(module, DT_STRTAB);
    const uint16_t *versions = dynamic_table(module, DT_VERSYM);
    const ElfW(Sym) *found = NULL;
    struct symbol_range range = candidate_symbols(module, name);
    for (uint32_t i = range.first; i < range.end; i++) {
        if (symbols[i].st_shndx == SHN_UNDEF || !same_text(strings + symbols[i].st_name, name)) continue;
        bool is_old_version = versions && versions[i] & 0x8000;
        if (!found || !is_old_version) found = &symbols[i];
    }
    if (!found) return NULL;

    void *address = (void *)(module->dlpi_addr + found->st_value);
    if (ELF32_ST_TYPE(found->st_info) != STT_GNU_IFUNC) return address;
    void *(*resolver)(unsigned long) = address;
    return resolver(getauxval(AT_HWCAP));
}

// Whether a module uses a name that it does not define. The linker puts such symbols before the hashed ones.
static bool module_imports(const struct dl_phdr_info *module, const char *name) {
    const struct gnu_hash *table = dynamic_table(module, DT_GNU_HASH);
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *strings = dynamic_table(module, DT_STRTAB);
    for (uint32_t i = 1; table && i < table->first_hashed; i++)
        if (same_text(strings + symbols[i].st_name, name)) return true;
    return false;
}

typedef int module_visitor(struct dl_phdr_info *module, size_t size, void *data);
typedef int module_iterator(module_visitor *visit, void *data);

// Returns libc's own dl_iterate_phdr. A sanitizer replaces it with one that crashes
// when it is called as early as we need it.
static module_iterator *find_iterator(void) {
    for (const struct link_map *map = &_r_debug ? _r_debug.r_map : NULL; map; map = map->l_next) {
        if (!map->l_ld) continue;
        ElfW(Phdr) dynamic;
        dynamic.p_type = PT_DYNAMIC;
        dynamic.p_vaddr = (uintptr_t)map->l_ld - map->l_addr;
        struct dl_phdr_info module;
        module.dlpi_addr = map->l_addr;
        module.dlpi_phdr = &dynamic;
        module.dlpi_phnum = 1;
        if (module_symbol(&module, "gnu_get_libc_version")) return module_symbol(&module, "dl_iterate_phdr");
    }
    return dl_iterate_phdr;
}

// Visits the modules in load order, until the visitor returns true.
static bool each_module(module_visitor *visit, void *data) {
    static module_iterator *iterate;
    if (!PEEK(iterate)) POKE(iterate, find_iterator());
    return PEEK(iterate)(visit, data);
}

// Begins the definition of a visitor.
#define VISITOR(name, module, data) \
    static int name(struct dl_phdr_info *module, __attribute__((unused)) size_t size, __attribute__((unused)) void *data)

static bool is_own(const struct dl_phdr_info *module) { return dynamic_section(module) == _DYNAMIC; }

VISITOR(check_injected, module, unused) {
    if (!is_own(module) || !after_prefix(module->dlpi_name, INJECTED_PREFIX)) return false;
    // Under that name, a debugger would open a descriptor of its own and could wait on it for ever.
    ((char *)module->dlpi_name)[1] = '-';
    setup.injected = true;
    return true;
}

// Whether the daemon loaded us into a running process, behind every other library.
static bool is_injected(void) { return setup.injected || each_module(check_injected, NULL); }

struct search {
    const char *name;
    bool begun; // until then, modules are passed over
    void *found;
};

VISITOR(search_module, module, data) {
    struct search *search = data;
    if (is_own(module)) search->begun = true;
    else if (search->begun) search->found = module_symbol(module, search->name);
    return search->found != NULL;
}

// Returns the first definition in load order that is not ours.
static void *find_symbol(const char *name) {
    struct search search = {name, true, NULL};
    each_module(search_module, &search);
    return search.found;
}

// Returns the definition that a call would have reached without us.
static void *find_next(const char *name) {
    struct search search = {name, is_injected(), NULL};
    each_module(search_module, &search);
    return search.found;
}
