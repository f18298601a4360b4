// The other ends of the system ability, written against the kernel's header and with none of nativehook's code.
//
//   binder manager [asks|refuses]   stands in for samgr. With "asks" it first asks each new object for its protocol, as 4.1's does
//   binder CODE [OFFSET]            sends stdin to ability 1205, with descriptor 3 as the object at OFFSET, and prints the reply
#include <linux/android/binder.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "../../../testkit/testdata/domain.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "check failed: %s\n", #condition), exit(3)))

enum { ABILITY = 1205, LOOK_UP = 2, ADD = 3, PROTOCOL = B_PACK_CHARS('_', 'G', 'R', 'I') };

static int driver;

static void command(uint32_t word, const void *payload) {
    char bytes[4 + sizeof(struct binder_transaction_data)];
    memcpy(bytes, &word, 4);
    memcpy(bytes + 4, payload, _IOC_SIZE(word));
    CHECK(ioctl(driver, BINDER_WRITE_READ, &(struct binder_write_read){.write_size = 4 + _IOC_SIZE(word), .write_buffer = (uintptr_t)bytes}) == 0);
}

static void transmit(uint32_t word, uint32_t handle, uint32_t code, const void *data, size_t size, const binder_size_t *object) {
    command(word, &(struct binder_transaction_data){
        .target.handle = handle, .code = code, .flags = TF_ACCEPT_FDS, .data_size = size, .offsets_size = object ? sizeof *object : 0,
        .data.ptr = {(uintptr_t)data, (uintptr_t)object},
    });
}

// Returns false if the other side has died.
static bool receive(uint32_t wanted, struct binder_transaction_data *transaction) {
    for (;;) {
        char bytes[256];
        struct binder_write_read request = {.read_size = sizeof bytes, .read_buffer = (uintptr_t)bytes};
        CHECK(ioctl(driver, BINDER_WRITE_READ, &request) == 0);
        for (uint32_t at = 0, word; at < request.read_consumed; at += 4 + _IOC_SIZE(word)) {
            memcpy(&word, bytes + at, 4);
            if (word == wanted) return memcpy(transaction, bytes + at + 4, sizeof *transaction);
            if (word == BR_DEAD_REPLY || word == BR_FAILED_REPLY) return false;
        }
    }
}

static const char *data_of(const struct binder_transaction_data *t) { return (const char *)(uintptr_t)t->data.ptr.buffer; }

static struct flat_binder_object object_of(const struct binder_transaction_data *t, size_t offset) {
    struct flat_binder_object object;
    CHECK(t->offsets_size == sizeof(binder_size_t) && *(binder_size_t *)(uintptr_t)t->data.ptr.offsets == offset);
    memcpy(&object, data_of(t) + offset, sizeof object);
    CHECK(object.hdr.type == BINDER_TYPE_HANDLE);
    return object;
}

static const struct {
    int32_t policy, source, length;
    uint16_t descriptor[24];
    int32_t ability;
} request_head = {0x100, 0, 22, u"ohos.samgr.accessToken", ABILITY};

static void ask_for_protocol(uint32_t handle) {
    static const struct {
        int32_t protocol, length;
        uint16_t descriptor[42];
    } wanted = {0, 41, u"OHOS.NativeMemory.INativeMemoryProfilerSa"};
    struct binder_transaction_data reply;
    transmit(BC_TRANSACTION, handle, PROTOCOL, NULL, 0, NULL);
    CHECK(receive(BR_REPLY, &reply) && reply.data_size == sizeof wanted && !memcmp(data_of(&reply), &wanted, sizeof wanted));
}

static void manage(const char *manner) {
    static const int32_t request_tail[] = {0, 8, 0, 0, 0, 0}; // not distributed, the dump flags, and two empty strings
    struct flat_binder_object ability = {0};
    struct binder_transaction_data t;
    CHECK(ioctl(driver, BINDER_SET_CONTEXT_MGR, 0) == 0);
    command(BC_ENTER_LOOPER, "");
    for (;;) {
        if (!receive(BR_TRANSACTION, &t)) continue;
        CHECK(t.data_size >= sizeof request_head && !memcmp(data_of(&t), &request_head, sizeof request_head));
        if (t.code == LOOK_UP) {
            transmit(BC_REPLY, 0, 0, &ability, ability.handle ? sizeof ability : 0, ability.handle ? &(binder_size_t){0} : NULL);
        } else if (!strcmp(manner, "refuses")) {
            transmit(BC_REPLY, 0, 0, &(int32_t){22}, 4, NULL);
        } else {
            size_t tail_at = sizeof request_head + sizeof ability;
            CHECK(t.code == ADD && t.data_size == tail_at + sizeof request_tail && !memcmp(data_of(&t) + tail_at, request_tail, sizeof request_tail));
            ability = object_of(&t, sizeof request_head);
            command(BC_ACQUIRE, &ability.handle);
            if (!strcmp(manner, "asks")) ask_for_protocol(ability.handle);
            transmit(BC_REPLY, 0, 0, &(int32_t){0}, 4, NULL);
        }
        command(BC_FREE_BUFFER, &t.data.ptr.buffer);
    }
}

static int call(uint32_t code, const char *file_at) {
    static char parcel[8192];
    struct binder_transaction_data reply;
    transmit(BC_TRANSACTION, 0, LOOK_UP, &request_head, sizeof request_head, NULL);
    if (!receive(BR_REPLY, &reply) || reply.data_size == 0) return puts("absent") < 0;

    size_t size = fread(parcel, 1, sizeof parcel, stdin);
    binder_size_t offset = file_at ? atoi(file_at) : 0;
    if (file_at) memcpy(parcel + offset, &(struct binder_fd_object){.hdr.type = BINDER_TYPE_FD, .pad_flags = 0x17f, .fd = 3}, sizeof(struct binder_fd_object));
    transmit(BC_TRANSACTION, object_of(&reply, 0).handle, code, parcel, size, file_at ? &offset : NULL);
    if (!receive(BR_REPLY, &reply)) return puts("dead") < 0;
    if (reply.flags & TF_STATUS_CODE) return printf("status %d\n", *(int32_t *)data_of(&reply)) < 0;
    return fwrite(data_of(&reply), reply.data_size, 1, stdout) != 1;
}

int main(int argc, char **argv) {
    enter_domain();
    driver = open("/dev/binder", O_RDWR);
    CHECK(argc > 1 && driver >= 0 && mmap(NULL, 1 << 18, PROT_READ, MAP_PRIVATE, driver, 0) != MAP_FAILED);
    if (strcmp(argv[1], "manager")) return call(atoi(argv[1]), argv[2]);
    manage(argc > 2 ? argv[2] : "");
}
