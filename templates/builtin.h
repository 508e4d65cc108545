/* What every built-in function of Python needs. Objects are given by their addresses. */

static const host_python *python;

enum { RAISED = -1 }; /* a status: Python has an exception set */

/* A PyMethodDef. */
typedef struct {
    const char *name;
    void (*function)(void);
    int flags;
    const char *doc;
} method;

#define BY_POSITION(function) { #function, (void (*)(void))function, 0x80, NULL }
#define WITH_KEYWORDS(function, doc) { #function, (void (*)(void))function, 0x82, doc }

static inline const uintptr_t *tuple_items(uintptr_t tuple) {
    return (const uintptr_t *)(tuple + (uintptr_t)python->tuple_bytes);
}

/* Long work lets go of the interpreter's lock, and takes it now and then to notice Ctrl-C. */
typedef struct {
    unsigned long caller;
    void *thread;
    int is_stopped;
} watch;

static inline watch unlock(void) {
    const watch result = {python->PyThread_get_thread_ident(), python->PyEval_SaveThread(), 0};
    return result;
}

/* Returns 0 if a signal's handler has raised an exception. */
static inline int lock(const watch *watcher) {
    python->PyEval_RestoreThread(watcher->thread);
    return !watcher->is_stopped;
}

/* Any worker may call this. */
static void look_for_signals(watch *watcher) {
    if (python->PyThread_get_thread_ident() != watcher->caller || watcher->is_stopped) return;
    python->PyEval_RestoreThread(watcher->thread);
    __atomic_store_n(&watcher->is_stopped, python->PyErr_CheckSignals() != 0, __ATOMIC_RELAXED);
    watcher->thread = python->PyEval_SaveThread();
}
