// The statistics of an app's allocator, as it prints them itself.
#include "client.h"

extern void malloc_stats_print(void (*write)(void *, const char *), void *, const char *options) __attribute__((weak));

static void report_part_send(__attribute__((unused)) void *unused, const char *text) {
    for (size_t bytes; (bytes = text_length(text, PAGE)) != 0; text += bytes)
        log_plain_for(self.tid, &(struct entry){RECORD_REPORT_PART, 0, 0, text}, bytes);
}

// It takes the allocator's locks, so it is called only where the allocator could be.
static void report_if_due(void) {
    if (!PEEK(app.report_is_due) || !thread_ready_to_release() || !EXCHANGE(app.report_is_due, false)) return;
    char options[2] = {session.header->app.report_options[0], '\0'};
    if (!malloc_stats_print) return;
    malloc_stats_print(report_part_send, NULL, options);
    log_plain(RECORD_REPORT_PART, NULL, 0);
    wake_daemon();
}
