// Three functions with known frames, for arm64 and for Thumb. Each frame has 16
// bytes, with the return address in its last word. outer is a thread's entry.
#ifdef __aarch64__
#define PROLOGUE .cfi_startproc; .cfi_def_cfa_offset 16; .cfi_offset x30, -8
#define ENTRY .cfi_startproc; .cfi_undefined x30
#define END .cfi_endproc
#else
.thumb
#define PROLOGUE .fnstart; .save {lr}; .pad #12
#define ENTRY .fnstart; .save {lr}
#define END .fnend
.globl __aeabi_unwind_cpp_pr0
__aeabi_unwind_cpp_pr0 = 0
#endif

#define FUNCTION(name, start) .globl name; .type name, %function; name: start; .space 64; END; .size name, 64

.text
FUNCTION(inner, PROLOGUE)
FUNCTION(middle, PROLOGUE)
FUNCTION(outer, ENTRY)
