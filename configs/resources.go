package configs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// resourceMasks has the values of restrace_tag, each with its bits in the C library's calls.
var resourceMasks = map[string]uint64{
	"RES_FD_OPEN": 1 << 0, "RES_FD_EPOLL": 1 << 1, "RES_FD_EVENTFD": 1 << 2, "RES_FD_SOCKET": 1 << 3, "RES_FD_PIPE": 1 << 4,
	"RES_FD_DUP": 1 << 5, "RES_FD_ALL": 0xff, "RES_THREAD_PTHREAD": 1 << 10, "RES_THREAD_ALL": 3 << 10,
	"RES_GPU_VK": 1 << 12, "RES_GPU_GLES_IMAGE": 1 << 13, "RES_GPU_GLES_BUFFER": 1 << 14, "RES_GPU_CL_IMAGE": 1 << 15,
	"RES_GPU_CL_BUFFER": 1 << 16, "RES_GPU_ALL": 0x1f << 12,
	"RES_ARKTS_HEAP_MASK": 1 << 17, "RES_JS_HEAP_MASK": 1 << 18, "RES_KMP_HEAP_MASK": 1 << 19, "RES_SO_MASK": 1 << 20,
	"RES_RN_HEAP_MASK": 1 << 21, "RES_DMABUF_MASK": 1 << 22, "RES_ARK_GLOBAL_HANDLE": 1 << 23, "RES_ASHMEM_MASK": 1 << 24,

	// From 7.0.
	"RES_FD_DMABUF": 1 << 6, "RES_FD_ASHMEM": 1 << 7, "RES_KOTLIN_HEAP_MASK": 1 << 19, "RES_ARK_LOCAL_HANDLE": 1 << 25,
	"RES_VMA_ARKWEB": 1 << 26, "RES_ARKTS_STATIC_HEAP": 1 << 27, "RES_RN_HERMES_HEAP": 1 << 31, "RES_DART_HEAP": 1 << 34,
}

// ResourceMask returns the bits of the resources that restrace_tag names.
func ResourceMask(tags []string) (mask uint64, err error) {
	for _, tag := range tags {
		bits, isKnown := resourceMasks[strings.ToUpper(strings.TrimSpace(tag))]
		if !isKnown {
			return 0, fmt.Errorf("restrace_tag: %.64q is not one of %s", tag, strings.Join(slices.Sorted(maps.Keys(resourceMasks)), ", "))
		}
		mask |= bits
	}
	return mask, nil
}
