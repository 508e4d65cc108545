/* The only place where threads are made. Without OpenMP, one worker does all the work. */

#ifdef _OPENMP
#include <omp.h>
#endif

typedef void (*task)(void *argument, int worker, int workers);

/* Runs the task on up to `workers` threads, and waits for them all. */
static void launch(int workers, task run, void *argument) {
#ifdef _OPENMP
    if (workers > 1) {
#pragma omp parallel num_threads(workers)
        run(argument, omp_get_thread_num(), omp_get_num_threads());
        return;
    }
#endif
    (void)workers;
    run(argument, 0, 1);
}
