// Reading the rule of an ordinary function from its own .eh_frame. This is only a short cut:
// whatever is in the least unusual is left to the daemon, whose unwind package is the reference.
//
// The tables may be damaged or unreadable, so no read leaves the module, and each page is
// probed first, anew for each rule.
#include "client.h"

// glibc's struct dl_find_object on a 64-bit machine, with room to grow.
struct module {
    uint64_t flags;
    uintptr_t start, end, link_map, eh_frame_hdr, reserved[11];
};

#ifdef DWARF_SP

#define LONGEST_CFI_ENTRY 0x10000
#define SIGNED4_FROM_ITSELF 0x1b // DW_EH_PE_pcrel | DW_EH_PE_sdata4

// A module's tables, while one rule is read from them.
struct tables {
    const struct module *module;
    uintptr_t probed_page; // the last that was found readable
};

// Past its end a cursor yields zeros, and has failed.
struct cursor {
    uintptr_t at, end;
    bool failed;
};

INLINE struct cursor cursor_over(struct tables *tables, uintptr_t at, uint32_t bytes) {
    const struct cursor none = {0, 0, true};
    const struct module *module = tables->module;
    bool in_module = at >= module->start && at <= module->end && bytes <= module->end - at;
    if (!in_module || bytes > LONGEST_CFI_ENTRY) return none;
    for (uintptr_t page = page_start(at); page < at + bytes; page += PAGE) {
        if (page != tables->probed_page && !is_readable(page)) return none;
        tables->probed_page = page;
    }
    return (struct cursor){at, at + bytes, false};
}

INLINE uint32_t read_unsigned(struct cursor *c, uint32_t bytes) {
    if (c->end - c->at < bytes) {
        c->at = c->end;
        c->failed = true;
        return 0;
    }
    const uint8_t *data = (const uint8_t *)c->at;
    uint32_t value = 0;
    for (uint32_t i = 0; i < bytes; i++) value |= (uint32_t)data[i] << 8 * i;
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
        if (byte & 0x80) continue;
        bool is_negative = is_signed && byte & 0x40;
        return is_negative ? value - (0x80 << shift) : value;
    }
    c->failed = true;
    return 0;
}

static int64_t read_uleb(struct cursor *c) { return read_leb(c, false); }

static void skip_augmentation_data(struct cursor *c) {
    for (int64_t left = read_uleb(c); left && !c->failed; left--) read_byte(c);
}

// Returns the body of the CIE or FDE at an address.
static struct cursor cfi_entry(struct tables *tables, uintptr_t at) {
    struct cursor length = cursor_over(tables, at, 4);
    if (length.failed) return length;
    return cursor_over(tables, at + 4, read_word(&length));
}

// Returns the FDE of the last function in .eh_frame_hdr that starts at or before a site, or 0.
static uintptr_t find_fde(struct tables *tables, uintptr_t site) {
    const int32_t usual_form = 0x3b031b01; // version 1, and the encodings that every linker uses
    const uintptr_t header = tables->module->eh_frame_hdr;
    struct cursor c = cursor_over(tables, header, 12);
    if (read_word(&c) != usual_form) return 0;
    read_word(&c); // the address of .eh_frame

    // Sorted pairs of a function and its FDE follow, each relative to the header.
    uintptr_t low = 0;
    uintptr_t high = (uint32_t)read_word(&c);
    uintptr_t found = 0;
    while (low < high) {
        uintptr_t middle = (low + high) / 2;
        struct cursor pair = cursor_over(tables, c.end + 8 * middle, 8);
        if (pair.failed) return 0;
        uintptr_t function = header + read_word(&pair);
        if (function > site) {
            high = middle;
        } else {
            low = middle + 1;
            found = header + read_word(&pair);
        }
    }
    return found;
}

struct cie {
    int64_t code_alignment, data_alignment;
    struct cursor instructions;
};

// Accepts the two augmentations that compilers give ordinary functions: "zR" and "zPLR".
static bool read_augmentation(struct cursor *c) {
    char letters[6] = "";
    for (size_t i = 0; i < sizeof letters - 1; i++) {
        letters[i] = read_byte(c);
        if (!letters[i]) break;
    }
    if (letters[0] != 'z') return false;
    const char *rest = letters[1] == 'P' && letters[2] == 'L' ? letters + 3 : letters + 1;
    return rest[0] == 'R' && !rest[1];
}

static bool read_cie(struct cursor c, struct cie *cie) {
    int32_t id = read_word(&c);
    uint8_t version = read_byte(&c);
    if (id != 0 || version != 1 || !read_augmentation(&c)) return false;
    cie->code_alignment = read_uleb(&c);
    cie->data_alignment = read_leb(&c, true);
    uint8_t return_register = read_byte(&c);
    skip_augmentation_data(&c);
    if (c.failed || return_register != DWARF_RA) return false;
    cie->instructions = c;
    uint8_t address_encoding = ((const uint8_t *)c.at)[-1]; // R's datum comes last
    return address_encoding == SIGNED4_FROM_ITSELF;
}

// What a walk needs of a row. A register is saved at an offset from the CFA, or with 0 is unchanged.
struct cfi_row {
    int64_t cfa_register, cfa_offset, fp_offset, ra_offset;
};

// The call frame instructions of DWARF 5, section 6.4.2, that compilers give ordinary functions.
enum {
    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_ARGS_SIZE,
    // These have an operand in their low six bits.
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

// Changes a row by the instructions up to so many bytes into the function. Fails at any other kind.
static bool run_cfi(struct cursor c, const struct cie *cie, int64_t into, struct cfi_row *row) {
    const struct cfi_row initial = *row;
    struct cfi_row remembered = *row;
    bool remembers = false;
    while (c.at < c.end && into >= 0) {
        uint8_t op = read_byte(&c);
        int64_t operand = op & 0x3f;
        if (op >= CFA_ADVANCE_LOC) op &= 0xc0;
        if (op == CFA_OFFSET_EXTENDED || op == CFA_RESTORE_EXTENDED) operand = read_uleb(&c);
        switch (op) {
        case CFA_NOP:
        case CFA_NEGATE_RA_STATE: // every return address is stripped, signed or not
            break;
        case CFA_ARGS_SIZE:
            read_uleb(&c);
            break;
        case CFA_ADVANCE_LOC:
            into -= operand * cie->code_alignment;
            break;
        case CFA_ADVANCE_LOC1:
        case CFA_ADVANCE_LOC2:
        case CFA_ADVANCE_LOC4:
            into -= read_unsigned(&c, 1 << (op - CFA_ADVANCE_LOC1)) * cie->code_alignment;
            break;
        case CFA_OFFSET:
        case CFA_OFFSET_EXTENDED: {
            int64_t offset = read_uleb(&c) * cie->data_alignment;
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
            remembered = *row;
            remembers = true;
            break;
        case CFA_RESTORE_STATE:
            if (!remembers) return false;
            *row = remembered;
            remembers = false;
            break;
        case CFA_DEF_CFA:
            row->cfa_register = read_uleb(&c);
            row->cfa_offset = read_uleb(&c);
            break;
        case CFA_DEF_CFA_REGISTER:
            row->cfa_register = read_uleb(&c);
            break;
        case CFA_DEF_CFA_OFFSET:
            row->cfa_offset = read_uleb(&c);
            break;
        default:
            return false;
        }
    }
    return !c.failed;
}

static bool fits_in_rule(int64_t offset) { return offset >= -(1 << 30) && offset <= 1 << 30; }

static bool rule_from_row(const struct cfi_row *row, struct rule *rule) {
    if (row->cfa_register != DWARF_SP && row->cfa_register != DWARF_FP) return false;
    if (!row->ra_offset || !fits_in_rule(row->ra_offset) || !fits_in_rule(row->fp_offset)) return false;
    rule->base = row->cfa_register == DWARF_SP ? BASE_SP : BASE_FP;
    rule->cfa_offset = row->cfa_offset;
    rule->ra_offset = row->cfa_offset + row->ra_offset;
    rule->fp_offset[0] = row->fp_offset;
    return true;
}

// Whether a module's .eh_frame covers a return address at all.
static __attribute__((unused)) bool is_described(const struct module *module, uintptr_t pc) {
    if (!module->eh_frame_hdr) return false;
    struct tables tables = {module, UINTPTR_MAX};
    struct cursor fde = cfi_entry(&tables, find_fde(&tables, pc - 1));
    read_word(&fde); // the distance to its CIE
    uintptr_t function = fde.at;
    function += read_word(&fde);
    uintptr_t size = (uint32_t)read_word(&fde);
    return !fde.failed && pc - 1 - function < size;
}

// Fills in an empty rule's step from a return address in a module.
static bool read_rule(const struct module *module, uintptr_t pc, struct rule *rule) {
    if (!module->eh_frame_hdr) return false;
    struct tables tables = {module, UINTPTR_MAX};
    struct cursor fde = cfi_entry(&tables, find_fde(&tables, pc - 1));

    // An FDE's first two fields are each relative to their own address.
    uintptr_t body = fde.at;
    uintptr_t cie_address = body - (uint32_t)read_word(&fde);
    uintptr_t function = body + 4 + read_word(&fde);
    uintptr_t size = (uint32_t)read_word(&fde);
    skip_augmentation_data(&fde);
    struct cie cie;
    if (!read_cie(cfi_entry(&tables, cie_address), &cie)) return false;

    // At a function's edge the address may be a trampoline's, which the daemon knows by its code.
    uintptr_t into = pc - function;
    if (into <= 8 || into >= size) return false;
    struct cfi_row row = {-1, 0, 0, 0};
    if (!run_cfi(cie.instructions, &cie, 0, &row)) return false;
    if (!run_cfi(fde, &cie, into - 1, &row)) return false;
    return rule_from_row(&row, rule);
}

#endif
