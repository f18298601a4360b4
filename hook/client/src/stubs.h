// The way into a detoured function, for each processor. See detours.c.
//
// Stub number i leads to the common part, which builds a struct call on the stack, and runs
// detour_before, the real function and detour_after. It changes no register that the real
// function would have kept: a compiler that sees both sides of a call relies on those.
#ifndef NATIVEHOOK_STUBS_H
#define NATIVEHOOK_STUBS_H

#include "arch.h"

#define DETOURS 512
#define STUB_BYTES 16
#define STACK_ARGUMENTS 16 // how many words of them are passed on

#define AS_TEXT_(x) #x
#define AS_TEXT(x) AS_TEXT_(x)
#define EACH_STUB(code) ".set number, 0\n.rept " AS_TEXT(DETOURS) "\n" code ".p2align 4\n.set number, number + 1\n.endr\n"

#if defined(__x86_64__)

#define REGISTER_ARGUMENTS 6
#define SAVED_REGISTERS 9
#define RESULT_REGISTER 6
#define VECTOR_BYTES 256
#define CALL_BYTES 512

#define EACH_REGISTER(move) \
    move " rdi, 128\n" move " rsi, 136\n" move " rdx, 144\n" move " rcx, 152\n" move " r8, 160\n" move " r9, 168\n" \
    move " rax, 176\n" move " r10, 184\n" move " r11, 192\n" \
    "cmpb $0, keeps_vectors(%rip); je 1f\n" \
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n" move "_vector \\n\n.endr\n1:\n"
#define AROUND(function) \
    EACH_REGISTER("save") "mov %rsp, %rdi; mov %rbp, %rsi; mov -8(%rbp), %rdx; call " function "\n" EACH_REGISTER("restore")

#define STUBS_CODE \
    ".macro save name, at\nmov %\\name, \\at(%rsp)\n.endm\n" \
    ".macro restore name, at\nmov \\at(%rsp), %\\name\n.endm\n" \
    ".macro save_vector n\nmovaps %xmm\\n, 256 + 16 * \\n(%rsp)\n.endm\n" \
    ".macro restore_vector n\nmovaps 256 + 16 * \\n(%rsp), %xmm\\n\n.endm\n" \
    ".cfi_startproc\n" \
    EACH_STUB(".cfi_def_cfa_offset 8; .cfi_restore %rbp; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n" \
              "mov %rsp, %rbp; push $number; .cfi_def_cfa_offset 24; jmp 9f\n") \
    "9: .cfi_def_cfa %rbp, 16\n" \
    "sub $512, %rsp; and $-16, %rsp\n" \
    AROUND("detour_before") "call *200(%rsp)\n" AROUND("detour_after") \
    "leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp; ret\n" \
    ".cfi_endproc\n"

#elif defined(__aarch64__)

#define REGISTER_ARGUMENTS 8
#define SAVED_REGISTERS 17 // x0 to x15, and x18; any call may change x16 and x17
#define RESULT_REGISTER 0
#define VECTOR_BYTES 384 // C code keeps v8 to v15 itself
#define CALL_BYTES 704

#define EACH_REGISTER(pair, single) \
    pair " x0, x1, [sp, 128]\n" pair " x2, x3, [sp, 144]\n" pair " x4, x5, [sp, 160]\n" pair " x6, x7, [sp, 176]\n" \
    pair " x8, x9, [sp, 192]\n" pair " x10, x11, [sp, 208]\n" pair " x12, x13, [sp, 224]\n" pair " x14, x15, [sp, 240]\n" \
    single " x18, [sp, 256]\n" \
    "adrp x16, keeps_vectors; ldrb w16, [x16, :lo12:keeps_vectors]; cbz w16, 1f\n" \
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" single " q\\n, [sp, 320 + 16 * \\n]\n.endr\n" \
    ".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n" single " q\\n, [sp, 192 + 16 * \\n]\n.endr\n1:\n"
#define AROUND(function) EACH_REGISTER("stp", "str") "mov x0, sp; mov x1, x29; mov x2, x17; bl " function "\n" EACH_REGISTER("ldp", "ldr")

#define STUBS_CODE \
    ".cfi_startproc\n" \
    EACH_STUB("hint 34; mov x17, number; b 9f\n") /* the hint is "bti c" */ \
    "9: stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8\n" \
    "mov x29, sp; .cfi_def_cfa_register 29; sub sp, sp, 704\n" \
    AROUND("detour_before") "ldr x16, [sp, 264]; blr x16\n" AROUND("detour_after") \
    "mov sp, x29; ldp x29, x30, [sp], 16; .cfi_def_cfa 31, 0; .cfi_restore 29; .cfi_restore 30; ret\n" \
    ".cfi_endproc\n"

#else // On arm only symbols are detoured, and so their callers keep to the ABI.

#define REGISTER_ARGUMENTS 4
#define SAVED_REGISTERS 4
#define RESULT_REGISTER 0
#define VECTOR_BYTES 16
#define CALL_BYTES 128

#define AROUND(function) \
    "add lr, sp, #64; stm lr, {r0-r3}; mov r0, sp; add r1, sp, #132; mov r2, ip; bl " function "\n" \
    "add lr, sp, #64; ldm lr, {r0-r3}\n"

#define STUBS_CODE \
    ".fnstart\n" \
    EACH_STUB("mov ip, #number & 0xff; orr ip, ip, #number & 0xf00; b 9f\n") \
    "9: push {r7, r11, lr}\n.save {r7, r11, lr}\nsub sp, sp, #132\n.pad #132\n" \
    AROUND("detour_before") "ldr ip, [sp, #80]; blx ip\n" AROUND("detour_after") \
    "add sp, sp, #132; pop {r7, r11, pc}\n" \
    ".fnend\n"

#endif

// What the common part pushes first. The caller's stack pointer is just past it.
struct frame_record {
    uintptr_t fp[FRAME_POINTERS], return_address;
};

#endif
