// Redirecting calls that the preload does not reach, and undoing that: all of them in a process
// that was attached to, and in any process those of the functions that plan.c adds.
//
// The symbol of each wrapped function is changed to lead to our hook. The loader then
// binds to the hook whatever it binds from now on: lazy calls, dlsym, and libraries that
// are loaded later, before their constructors run. What it has bound already is rewritten
// where it holds the real function, so a call that went elsewhere still does. Undoing is
// the same with the two addresses exchanged, and needs no record of what was done.
#include "client.h"
#include "stubs.h"

#ifdef __arm__
#define RELOCATION_SYMBOL ELF32_R_SYM
#else
#define RELOCATION_SYMBOL ELF64_R_SYM
#endif

#define NAME_OF(name) #name,
#define SYMBOL_OF(name, symbol, aligned) symbol,

// The first is malloc.
static const char *const hooked_names[] = {WRAPPED(NAME_OF) NEWS(SYMBOL_OF) DELETES(SYMBOL_OF)};

// In a process that was attached to, those of hooked_names come first.
static struct redirection {
    const char *name;
    void *real; // null for one that is left alone
    void *hook;
} redirections[COUNT(hooked_names) + DETOURS];
static uint32_t redirection_count;

#define EACH_REDIRECTION(r) for (struct redirection *r = redirections; r < redirections + LOAD(redirection_count); r++)
#define EACH_HOOK(r) for (struct redirection *r = redirections; r < redirections + COUNT(hooked_names); r++)

// A large program has many thousands of relocations, and the first letters of a name rule out most.
static bool beginnings[2048];

static bool *beginning_of(const char *name) {
    uint32_t hash = 0;
    for (int i = 0; i < 4 && name[i]; i++) hash = hash * 31 + name[i];
    return &beginnings[hash % COUNT(beginnings)];
}

static void redirection_add(const char *name, void *real, void *hook) {
    redirections[redirection_count] = (struct redirection){name, real, hook};
    *beginning_of(name) = true;
    STORE(redirection_count, redirection_count + 1);
}

enum direction { TO_HOOKS, TO_REAL };

struct patching {
    enum direction direction;
    bool settled; // no library that was bound before the symbols changed is still being loaded
    bool failed;
};

static uintptr_t address_before(const struct redirection *r, const struct patching *patching) {
    return (uintptr_t)(patching->direction == TO_HOOKS ? r->real : r->hook);
}

static uintptr_t address_after(const struct redirection *r, const struct patching *patching) {
    return (uintptr_t)(patching->direction == TO_HOOKS ? r->hook : r->real);
}

// Has the kernel apply an operation with 0 to a word, so that a bad address is an error and not a signal.
static bool kernel_updates(void *word, int operation) {
    uint32_t nobody = 0;
    return SYSCALL(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, FUTEX_OP(operation, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

static bool is_writable(void *word) { return kernel_updates(word, FUTEX_OP_OR); }

// Returns the protection that the loader leaves on a page of a module.
static int final_protection(const struct dl_phdr_info *module, uintptr_t address, uintptr_t page) {
    int protection = PROT_READ;
    bool is_relro = false;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO) is_relro = address >= (start & -page) && address < (end & -page);
        if (segment->p_type != PT_LOAD || address < start || address >= end) continue;
        if (segment->p_flags & PF_W) protection |= PROT_WRITE;
        if (segment->p_flags & PF_X) protection |= PROT_EXEC;
    }
    return is_relro ? protection & ~PROT_WRITE : protection;
}

static void replace_word(const struct dl_phdr_info *module, uintptr_t *word, uintptr_t old, uintptr_t new, struct patching *patching) {
    uintptr_t page = getauxval(AT_PAGESZ);
    uintptr_t start = (uintptr_t)word & -page;
    int protection = final_protection(module, (uintptr_t)word, page);
    if (is_writable(word)) {
        // If it is not meant to stay so, the loader is at work here, and may protect the page at any moment.
        bool stays_writable = protection & PROT_WRITE || patching->settled;
        if (stays_writable) SWAP_IF(*word, &old, new);
        return;
    }
    if (SYSCALL(SYS_mprotect, start, page, protection | PROT_WRITE) != 0) {
        patching->failed = true;
        return;
    }
    SWAP_IF(*word, &old, new);
    SYSCALL(SYS_mprotect, start, page, protection & ~PROT_WRITE);
}

VISITOR(patch_symbols, module, patching) {
    if (is_own(module)) return false;
    ElfW(Sym) *symbols = (ElfW(Sym) *)dynamic_table(module, DT_SYMTAB);
    const char *strings = dynamic_table(module, DT_STRTAB);
    EACH_REDIRECTION(r) {
        if (!r->real) continue;
        uintptr_t old = address_before(r, patching) - module->dlpi_addr;
        uintptr_t new = address_after(r, patching) - module->dlpi_addr;
        struct symbol_range range = candidate_symbols(module, r->name);
        for (uint32_t i = range.first; i < range.end; i++) {
            ElfW(Sym) *symbol = &symbols[i];
            bool defines_it = symbol->st_value == old && symbol->st_shndx != SHN_UNDEF && same_text(strings + symbol->st_name, r->name);
            if (defines_it) replace_word(module, (uintptr_t *)&symbol->st_value, old, new, patching);
        }
    }
    return false;
}

// Rewrites a word if it holds one of the functions. Two names can share an address, so a name is compared if there is one.
static void patch_slot(const struct dl_phdr_info *module, uintptr_t *slot, const char *name, struct patching *patching) {
    if ((uintptr_t)slot % sizeof *slot) return;
    uintptr_t value = PEEK(*slot);
    EACH_REDIRECTION(r) {
        bool holds_it = r->real && value == address_before(r, patching) && (!name || same_text(name, r->name));
        if (holds_it) replace_word(module, slot, value, address_after(r, patching), patching);
    }
}

static bool is_redirected(const char *name) {
    if (!*beginning_of(name)) return false;
    EACH_REDIRECTION(r) {
        if (same_text(name, r->name)) return true;
    }
    return false;
}

// The kind of a relocation does not matter: jump slots, the GOT and pointers in data all name their symbol.
static void patch_table(const struct dl_phdr_info *module, long tag, long size_tag, size_t entry_size, struct patching *patching) {
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *strings = dynamic_table(module, DT_STRTAB);
    const char *table = dynamic_table(module, tag);
    size_t size = table ? dynamic_value(module, size_tag) : 0;
    size_t nameless = tag == DT_RELA ? dynamic_value(module, DT_RELACOUNT) : 0; // they come first
    for (size_t offset = nameless * entry_size; offset < size; offset += entry_size) {
        const ElfW(Rel) *relocation = (const ElfW(Rel) *)(table + offset);
        size_t symbol = RELOCATION_SYMBOL(relocation->r_info);
        if (!symbol) continue;
        const char *name = strings + symbols[symbol].st_name;
        if (is_redirected(name)) patch_slot(module, (uintptr_t *)(module->dlpi_addr + relocation->r_offset), name, patching);
    }
}

// glibc's loader looks its allocator up by hand, and keeps the pointers with its read-only data.
static void patch_loader(const struct dl_phdr_info *module, struct patching *patching) {
    const ElfW(Phdr) *segment = find_segment(module, PT_GNU_RELRO);
    if (!segment) return;
    uintptr_t *words = (uintptr_t *)(module->dlpi_addr + segment->p_vaddr);
    for (size_t i = 0; i < segment->p_memsz / sizeof *words; i++) patch_slot(module, &words[i], NULL, patching);
}

// The vdso has no relocations and defines none of our names, so it is never written to.
VISITOR(patch_relocations, module, patching) {
    if (is_own(module)) return false;
    size_t jump_slot_size = dynamic_value(module, DT_PLTREL) == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    patch_table(module, DT_RELA, DT_RELASZ, sizeof(ElfW(Rela)), patching);
    patch_table(module, DT_REL, DT_RELSZ, sizeof(ElfW(Rel)), patching);
    patch_table(module, DT_JMPREL, DT_PLTRELSZ, jump_slot_size, patching);
    if (setup.injected && is_glibc_loader(module)) patch_loader(module, patching);
    return false;
}

// The program is the first module. What it defines is left alone, since its own calls to that cannot be redirected.
VISITOR(find_real_functions, program, unused) {
    EACH_HOOK(r) {
        r->real = module_symbol(program, r->name) ? NULL : find_symbol(r->name);
    }
    return true;
}

VISITOR(find_hooks, module, unused) {
    if (!is_own(module)) return false;
    EACH_HOOK(r) {
        r->hook = module_symbol(module, r->name);
    }
    return true;
}

// Finds the two ends of each redirection. Returns whether malloc has both.
static bool find_redirections(void) {
    while (redirection_count < COUNT(hooked_names)) redirection_add(hooked_names[redirection_count], NULL, NULL);
    each_module(find_real_functions, NULL);
    each_module(find_hooks, NULL);
    return redirections[0].real;
}

// Returns whether every call was redirected. The lock that each_module holds keeps two threads
// from changing protections at once. `settled` says that no other thread can be inside dlopen.
static bool patch_all(enum direction direction, bool settled) {
    struct patching patching = {direction, settled, false};
    ADD(process.patching, 1);
    wait_for_zero(&process.forking); // see before_fork
    each_module(patch_symbols, &patching);
    each_module(patch_relocations, &patching);
    ADD(process.patching, -1);
    return !patching.failed;
}
