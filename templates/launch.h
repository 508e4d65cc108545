/* The only place where threads are made. Without OpenMP, one worker does all the work. */

typedef void (*task)(void *argument, int worker, int workers);

#ifdef _OPENMP
#include <omp.h>

/* A thread whose core is taken holds up the others for a time slice, which is far longer than most
   tasks. After such a stall the caller works alone for a while, so stalls stay a small share. */
#define SHORTEST_STALL 0.5e-3
#define SECONDS_ALONE(stall) ((stall) < 0.1 ? 10 * (stall) : 1)

static double alone_until;
#pragma omp threadprivate(alone_until)

static int launch_together(int workers, task run, void *argument) {
    const double start = omp_get_wtime();
    double busy = 0, end;
    if (start < alone_until) return 0;
#pragma omp parallel num_threads(workers) reduction(+ : busy)
    {
        const double began = omp_get_wtime();
        run(argument, omp_get_thread_num(), omp_get_num_threads());
        busy += omp_get_wtime() - began;
    }
    end = omp_get_wtime();
    if (end - start - busy > SHORTEST_STALL) alone_until = end + SECONDS_ALONE(end - start - busy);
    return 1;
}
#else
#define launch_together(workers, run, argument) 0
#endif

/* Runs the task on up to `workers` threads, and waits for them all. */
static void launch(int workers, task run, void *argument) {
    if (workers < 2 || !launch_together(workers, run, argument)) run(argument, 0, 1);
}
