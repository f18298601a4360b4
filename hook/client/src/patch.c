// Redirecting calls in a process that did not preload us, and undoing that.
//
// The symbol of each wrapped function is changed to lead to our hook. The loader then
// binds to the hook whatever it binds from now on: lazy calls, dlsym, and libraries that
// are loaded later, before their constructors run. What it has bound already is rewritten
// where it holds the real function, so a call that went elsewhere still does. Undoing is
// the same with the two addresses exchanged, and needs no record of what was done.
#include "client.h"

#ifdef __arm__
#define RELOCATION_SYMBOL ELF32_R_SYM
#else
#define RELOCATION_SYMBOL ELF64_R_SYM
#endif

#define NAME_OF(name) {#name, NULL, NULL},
#define SYMBOL_OF(name, symbol, aligned) {symbol, NULL, NULL},
static struct redirection {
    const char *name;
    void *real, *hook; // real is null for one that is left alone
} redirections[] = {WRAPPED(NAME_OF) NEWS(SYMBOL_OF) DELETES(SYMBOL_OF)};

#define EACH_REDIRECTION(r) for (struct redirection *r = redirections; r < redirections + COUNT(redirections); r++)

struct patching {
    bool undo;
    bool settled; // no library that was bound before the symbols changed is still being loaded
    bool failed;
};

static uintptr_t address_before(const struct redirection *r, const struct patching *p) { return (uintptr_t)(p->undo ? r->hook : r->real); }
static uintptr_t address_after(const struct redirection *r, const struct patching *p) { return (uintptr_t)(p->undo ? r->real : r->hook); }

// Has the kernel apply an operation to a word, so that a bad address is an error and not a signal.
static bool kernel_updates(void *word, int operation) {
    uint32_t nobody = 0;
    return SYSCALL(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, FUTEX_OP(operation, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

// Returns the protection that the loader leaves on a page of a module.
static int final_protection(const struct dl_phdr_info *module, uintptr_t address, uintptr_t page) {
    int protection = PROT_READ;
    bool relro = false;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        uintptr_t start = module->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO) relro = address >= (start & -page) && address < (end & -page);
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return relro ? protection & ~PROT_WRITE : protection;
}

static void replace_word(const struct dl_phdr_info *module, uintptr_t *word, uintptr_t old, uintptr_t new, struct patching *p) {
    uintptr_t page = getauxval(AT_PAGESZ), start = (uintptr_t)word & -page;
    int protection = final_protection(module, (uintptr_t)word, page);
    if (kernel_updates(word, FUTEX_OP_OR)) {
        // Otherwise the loader is at work here, and may protect the page at any moment.
        if (protection & PROT_WRITE || p->settled) SWAP_IF(*word, &old, new);
    } else if (SYSCALL(SYS_mprotect, start, page, protection | PROT_WRITE) == 0) {
        SWAP_IF(*word, &old, new);
        SYSCALL(SYS_mprotect, start, page, protection & ~PROT_WRITE);
    } else {
        p->failed = true;
    }
}

static int patch_symbols(struct dl_phdr_info *module, size_t size, void *patching) {
    (void)size;
    if (is_own(module)) return 0;
    ElfW(Sym) *symbols = (ElfW(Sym) *)dynamic_table(module, DT_SYMTAB);
    const char *strings = dynamic_table(module, DT_STRTAB);
    EACH_REDIRECTION(r) {
        uintptr_t old = address_before(r, patching) - module->dlpi_addr, new = address_after(r, patching) - module->dlpi_addr;
        uint32_t i, end;
        for (candidate_symbols(module, r->name, &i, &end); r->real && i < end; i++)
            if (symbols[i].st_value == old && symbols[i].st_shndx != SHN_UNDEF && same_text(strings + symbols[i].st_name, r->name))
                replace_word(module, (uintptr_t *)&symbols[i].st_value, old, new, patching);
    }
    return 0;
}

// Rewrites a word if it holds one of the functions. Two names can share an address, so a name is compared if there is one.
static void patch_slot(const struct dl_phdr_info *module, uintptr_t *slot, const char *name, struct patching *p) {
    if ((uintptr_t)slot % sizeof *slot) return;
    uintptr_t value = PEEK(*slot);
    EACH_REDIRECTION(r)
        if (r->real && value == address_before(r, p) && (!name || same_text(name, r->name)))
            replace_word(module, slot, value, address_after(r, p), p);
}

static bool is_redirected(const char *name) {
    EACH_REDIRECTION(r)
        if (same_text(name, r->name)) return true;
    return false;
}

// The kind of a relocation does not matter: jump slots, the GOT and pointers in data all name their symbol.
static void patch_table(const struct dl_phdr_info *module, long tag, long size_tag, size_t entry_size, struct patching *p) {
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *strings = dynamic_table(module, DT_STRTAB), *table = dynamic_table(module, tag);
    for (size_t offset = 0, size = dynamic_value(module, size_tag); table && offset < size; offset += entry_size) {
        const ElfW(Rel) *relocation = (const ElfW(Rel) *)(table + offset);
        if (!RELOCATION_SYMBOL(relocation->r_info)) continue;
        const char *name = strings + symbols[RELOCATION_SYMBOL(relocation->r_info)].st_name;
        if (is_redirected(name)) patch_slot(module, (uintptr_t *)(module->dlpi_addr + relocation->r_offset), name, p);
    }
}

// The vdso has no relocations and defines none of our names, so it is never written to.
static int patch_relocations(struct dl_phdr_info *module, size_t size, void *patching) {
    (void)size;
    if (is_own(module)) return 0;
    patch_table(module, DT_RELA, DT_RELASZ, sizeof(ElfW(Rela)), patching);
    patch_table(module, DT_REL, DT_RELSZ, sizeof(ElfW(Rel)), patching);
    patch_table(module, DT_JMPREL, DT_PLTRELSZ, dynamic_value(module, DT_PLTREL) == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel)), patching);
    // glibc's loader looks its allocator up by hand, and keeps the pointers with its read-only data.
    const ElfW(Phdr) *data = module_symbol(module, "_rtld_global") ? find_segment(module, PT_GNU_RELRO) : NULL;
    for (size_t offset = 0; data && offset + sizeof offset <= data->p_memsz; offset += sizeof offset)
        patch_slot(module, (uintptr_t *)(module->dlpi_addr + data->p_vaddr + offset), NULL, patching);
    return 0;
}

// Finds the two ends of each redirection. The program comes first, and what it defines is
// left alone, since its own calls to that cannot be redirected.
static int find_redirections(struct dl_phdr_info *module, size_t size, void *is_program) {
    (void)size;
    EACH_REDIRECTION(r) {
        if (*(bool *)is_program) r->real = module_symbol(module, r->name) ? NULL : find_symbol(r->name);
        if (is_own(module)) r->hook = module_symbol(module, r->name);
    }
    return *(bool *)is_program = false;
}

// The loader's lock, which dl_iterate_phdr holds, keeps two threads from changing protections at once.
// may_wait says that the thread is at a safe point, where it can wait for a dlopen to finish.
static bool patch_all(bool undo, bool may_wait) {
    struct patching patching = {undo, false, false};
    dl_iterate_phdr(patch_symbols, &patching);
    // dladdr is called only for the lock that it takes, which dlopen holds throughout.
    int (*describe)(void *, void *) = may_wait ? find_symbol("dladdr") : NULL;
    void *description[4];
    if ((patching.settled = describe)) describe(redirections, description);
    dl_iterate_phdr(patch_relocations, &patching);
    return !patching.failed;
}
