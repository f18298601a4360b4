// The program names a moment. See nativehook.h.

EXPORT void nativehook_mark_v1(const char *name) {
    if (thread_ready()) log_plain_for(self.tid, &(struct entry){RECORD_MARK, 0, 0, name}, LONGEST_TEXT);
}
