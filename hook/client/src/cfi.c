// Reading the rule of an ordinary function from its own .eh_frame. This is only a short cut:
// whatever is in the least unusual is left to the daemon, whose unwind package is the reference.
//
// The tables may be damaged or unreadable, so no read leaves the module, and each page is probed first.
#include "client.h"

// glibc's struct dl_find_object on a 64-bit machine, with room to grow.
struct module {
    uint64_t flags;
    uintptr_t start, end, link_map, eh_frame_hdr, reserved[11];
};

#ifdef DWARF_SP

#define LONGEST_CFI_ENTRY 0x10000
#define SIGNED4_FROM_ITSELF 0x1b // DW_EH_PE_pcrel | DW_EH_PE_sdata4

// Past its end a cursor yields zeros, and has failed.
struct cursor {
    uintptr_t at, end;
    bool failed;
};

// A probe costs as much as the rest of a rule, so one is believed until a library comes or goes.
static bool page_is_readable(uintptr_t page) {
    static uintptr_t probed[4096];
    uintptr_t *slot = &probed[page / PAGE % COUNT(probed)], entry = ~(page / PAGE ^ (uintptr_t)PEEK(session.epoch) << 40);
    if (PEEK(*slot) == entry) return true;
    if (!is_readable(page)) return false;
    POKE(*slot, entry);
    return true;
}

INLINE struct cursor cursor_over(const struct module *module, uintptr_t at, uint32_t bytes) {
    struct cursor none = {0, 0, true};
    if (at < module->start || at > module->end || bytes > module->end - at || bytes > LONGEST_CFI_ENTRY) return none;
    for (uintptr_t page = at & ~(PAGE - 1); page < at + bytes; page += PAGE)
        if (!page_is_readable(page)) return none;
    return (struct cursor){at, at + bytes, false};
}

INLINE uint32_t read_unsigned(struct cursor *c, uint32_t bytes) {
    uint32_t value = 0;
    if (c->end - c->at < bytes) return c->at = c->end, c->failed = true, 0;
    for (uint32_t i = 0; i < bytes; i++) value |= (uint32_t)((const uint8_t *)c->at)[i] << 8 * i;
    c->at += bytes;
    return value;
}

static uint8_t read_byte(struct cursor *c) { return read_unsigned(c, 1); }

static int32_t read_word(struct cursor *c) { return read_unsigned(c, 4); }

// A LEB128 of up to 21 bits, so that no product of two overflows.
static int64_t read_leb(struct cursor *c, bool is_signed) {
    int64_t value = 0;
    for (int shift = 0; shift < 21; shift += 7) {
        uint8_t byte = read_byte(c);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80)) return is_signed && byte & 0x40 ? value - (0x80 << shift) : value;
    }
    return c->failed = true, 0;
}

static void skip_data(struct cursor *c) {
    for (int64_t left = read_leb(c, false); left && !c->failed; left--) read_byte(c);
}

// Returns the body of the CIE or FDE at an address.
static struct cursor cfi_entry(const struct module *module, uintptr_t at) {
    struct cursor length = cursor_over(module, at, 4);
    return length.failed ? length : cursor_over(module, at + 4, read_word(&length));
}

// Returns the FDE of the last function in .eh_frame_hdr that starts at or before a site, or 0.
static uintptr_t find_fde(const struct module *module, uintptr_t site) {
    const int32_t usual_form = 0x3b031b01; // version 1, and the encodings that every linker uses
    const uintptr_t header = module->eh_frame_hdr;
    struct cursor c = cursor_over(module, header, 12);
    if (read_word(&c) != usual_form) return 0;
    read_word(&c);
    uintptr_t found = 0;
    for (uintptr_t low = 0, high = (uint32_t)read_word(&c); low < high;) {
        uintptr_t middle = (low + high) / 2;
        struct cursor pair = cursor_over(module, c.end + 8 * middle, 8);
        if (pair.failed) return 0;
        if (header + read_word(&pair) > site) high = middle;
        else low = middle + 1, found = header + read_word(&pair);
    }
    return found;
}

struct cie {
    int64_t code_alignment, data_alignment;
    struct cursor instructions;
};

static bool read_cie(struct cursor c, struct cie *cie) {
    if (read_word(&c) != 0 || read_byte(&c) != 1 || read_byte(&c) != 'z') return false;
    uint32_t letters = 0;
    for (uint8_t letter; letters >> 24 == 0 && (letter = read_byte(&c));) letters = letters << 8 | letter;
    if (letters != 'R' && letters != ('P' << 16 | 'L' << 8 | 'R')) return false;
    cie->code_alignment = read_leb(&c, false);
    cie->data_alignment = read_leb(&c, true);
    if (read_byte(&c) != DWARF_RA) return false;
    skip_data(&c);
    cie->instructions = c;
    return !c.failed && ((const uint8_t *)c.at)[-1] == SIGNED4_FROM_ITSELF; // R's datum comes last
}

// What a walk needs of a row. A register is saved at an offset from the CFA, or with 0 is unchanged.
struct cfi_row {
    int64_t cfa_register, cfa_offset, fp_offset, ra_offset;
};

// The call frame instructions of DWARF 5, section 6.4.2, that compilers give ordinary functions.
enum {
    CFA_NOP = 0x00, CFA_ADVANCE_LOC1 = 0x02, CFA_ADVANCE_LOC2, CFA_ADVANCE_LOC4, CFA_OFFSET_EXTENDED, CFA_RESTORE_EXTENDED,
    CFA_REMEMBER_STATE = 0x0a, CFA_RESTORE_STATE, CFA_DEF_CFA, CFA_DEF_CFA_REGISTER, CFA_DEF_CFA_OFFSET,
    CFA_NEGATE_RA_STATE = 0x2d, CFA_ARGS_SIZE,
    CFA_ADVANCE_LOC = 0x40, CFA_OFFSET = 0x80, CFA_RESTORE = 0xc0, // these have an operand in their low six bits
};

// Changes a row by the instructions up to so many bytes into the function. Fails at any other kind.
static bool run_cfi(struct cursor c, const struct cie *cie, int64_t into, struct cfi_row *row) {
    struct cfi_row initial = *row, remembered = *row;
    bool remembers = false;
    while (c.at < c.end && into >= 0) {
        uint8_t op = read_byte(&c);
        int64_t operand = op & 0x3f;
        if (op == CFA_OFFSET_EXTENDED || op == CFA_RESTORE_EXTENDED) operand = read_leb(&c, false);
        switch (op < CFA_ADVANCE_LOC ? op : op & 0xc0) {
        case CFA_NOP:
        case CFA_NEGATE_RA_STATE: break; // every return address is stripped, signed or not
        case CFA_ARGS_SIZE: read_leb(&c, false); break;
        case CFA_ADVANCE_LOC: into -= operand * cie->code_alignment; break;
        case CFA_ADVANCE_LOC1:
        case CFA_ADVANCE_LOC2:
        case CFA_ADVANCE_LOC4: into -= read_unsigned(&c, 1 << (op - CFA_ADVANCE_LOC1)) * cie->code_alignment; break;
        case CFA_OFFSET:
        case CFA_OFFSET_EXTENDED: {
            int64_t offset = read_leb(&c, false) * cie->data_alignment;
            if (!offset || operand == DWARF_SP) return false;
            if (operand == DWARF_FP) row->fp_offset = offset;
            if (operand == DWARF_RA) row->ra_offset = offset;
            break;
        }
        case CFA_RESTORE:
        case CFA_RESTORE_EXTENDED:
            if (operand == DWARF_FP) row->fp_offset = initial.fp_offset;
            if (operand == DWARF_RA) row->ra_offset = initial.ra_offset;
            break;
        case CFA_REMEMBER_STATE:
            if (remembers) return false;
            remembered = *row, remembers = true;
            break;
        case CFA_RESTORE_STATE:
            if (!remembers) return false;
            *row = remembered, remembers = false;
            break;
        case CFA_DEF_CFA: row->cfa_register = read_leb(&c, false), row->cfa_offset = read_leb(&c, false); break;
        case CFA_DEF_CFA_REGISTER: row->cfa_register = read_leb(&c, false); break;
        case CFA_DEF_CFA_OFFSET: row->cfa_offset = read_leb(&c, false); break;
        default: return false;
        }
    }
    return !c.failed;
}

static bool rule_from_row(const struct cfi_row *row, struct rule *rule) {
    const int64_t far = 1 << 30;
    if (row->cfa_register != DWARF_SP && row->cfa_register != DWARF_FP) return false;
    if (!row->ra_offset || row->ra_offset < -far || row->ra_offset > far || row->fp_offset < -far || row->fp_offset > far) return false;
    rule->base = row->cfa_register == DWARF_SP ? BASE_SP : BASE_FP;
    rule->cfa_offset = row->cfa_offset;
    rule->ra_offset = row->cfa_offset + row->ra_offset;
    rule->fp_offset[0] = row->fp_offset;
    return true;
}

// Fills in an empty rule's step from a return address in a module.
static bool read_rule(const struct module *module, uintptr_t pc, struct rule *rule) {
    if (!module->eh_frame_hdr || !is_readable(module->eh_frame_hdr)) return false; // in case the program has hidden its tables since
    struct cursor fde = cfi_entry(module, find_fde(module, pc - 1));
    uintptr_t body = fde.at;
    struct cie cie;
    if (!read_cie(cfi_entry(module, body - (uint32_t)read_word(&fde)), &cie)) return false;
    uintptr_t into = pc - (body + 4 + read_word(&fde)), size = (uint32_t)read_word(&fde);
    skip_data(&fde);
    // At a function's edge the address may be a trampoline's, which the daemon knows by its code.
    if (into <= 8 || into >= size) return false;
    struct cfi_row row = {-1, 0, 0, 0};
    return run_cfi(cie.instructions, &cie, 0, &row) && run_cfi(fde, &cie, into - 1, &row) && rule_from_row(&row, rule);
}

#endif
