/* Tells nativehook of moments that matter, and of the blocks of a program's own allocator.
 *
 *     nativehook_mark("warmed up");
 *
 *     void *p = arena_take(arena, n);
 *     nativehook_pool_alloc("parser arena", p, n);
 *     ...
 *     nativehook_pool_free(p);
 *
 * Copy this file into your project; there is nothing to link. Without the profiler,
 * each call is a test of a null pointer. Compile with -fPIC or -fPIE, the default of
 * most distributions. Tags are cut at 255 bytes.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef NATIVEHOOK_H
#define NATIVEHOOK_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void nativehook_pool_alloc_v1(const char *tag, const void *block, size_t size) __attribute__((weak, visibility("default")));
void nativehook_pool_free_v1(const void *block) __attribute__((weak, visibility("default")));
void nativehook_mark_v1(const char *name) __attribute__((weak, visibility("default")));

/* Macros, so that the caller is the innermost frame at any optimization level. */
#define nativehook_pool_alloc(tag, block, size) (nativehook_pool_alloc_v1 ? nativehook_pool_alloc_v1(tag, block, size) : (void)0)
#define nativehook_pool_free(block) (nativehook_pool_free_v1 ? nativehook_pool_free_v1(block) : (void)0)
#define nativehook_mark(name) (nativehook_mark_v1 ? nativehook_mark_v1(name) : (void)0)

#ifdef __cplusplus
}
#endif

#endif
