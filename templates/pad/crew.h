/* Shares a job out among threads, and stops it for Ctrl-C. */

/* A thread costs about as much to wake as this costs to copy. */
#define BYTES_PER_THREAD ((int64_t)1 << 20)
#define BYTES_BETWEEN_LOOKS ((int64_t)1 << 27)

typedef struct {
    int threads;    /* at most */
    watch *watcher; /* NULL under the lock */
} crew;

static int64_t padded_bytes(const job *work) {
    int64_t bytes = work->element_bytes;
    for (int a = 0; a < work->rank; a++) bytes *= padded_length(&work->axes[a]);
    return bytes;
}

static void narrow_share(job *work, int64_t part, int64_t parts) {
    const int64_t length = work->share_stop - work->share_start, each = (length + parts - 1) / parts;
    work->share_stop = work->share_start + least(length, each * (part + 1));
    work->share_start += least(length, each * part);
}

static void perform_share(void *argument, int worker, int workers) {
    job share = *(const job *)argument;
    narrow_share(&share, worker, workers);
    perform(&share);
}

/* Sums are shared out only along an axis without borders, so no two threads add to one element. */
static void perform_by(crew by, const job *whole, int is_sum) {
    const int64_t bytes = padded_bytes(whole), portions = bytes / BYTES_BETWEEN_LOOKS + 1;
    const int64_t workers = bytes < BYTES_PER_THREAD ? 1 : least(by.threads, bytes / BYTES_PER_THREAD);
    int64_t longest = 1;
    int shared_axis = -1;
    if (by.watcher && by.watcher->is_stopped) return;
    for (int a = 0; workers * portions > 1 && a < whole->rank && longest < 8 * workers * portions; a++) {
        const dimension *axis = &whole->axes[a];
        if (padded_length(axis) <= longest) continue;
        if (is_sum && (axis->before.width > 0 || axis->after.width > 0)) continue;
        shared_axis = a, longest = padded_length(axis);
    }
    if (shared_axis < 0) perform(whole);
    for (int64_t k = 0; shared_axis >= 0 && k < portions && !by.watcher->is_stopped; k++) {
        job portion = *whole;
        portion.shared_axis = shared_axis, portion.share_start = 0, portion.share_stop = longest;
        narrow_share(&portion, k, portions);
        launch((int)least(workers, longest), perform_share, &portion);
        if (portions > 1) look_for_signals(by.watcher);
    }
}

static int copy_by(crew by, job *work) {
    frame rows;
    if (!prepare(work)) return 0;
    plan_copy(work, &rows);
    plan_streaming(work, padded_bytes(work));
    perform_by(by, work, 0);
    return 1;
}
