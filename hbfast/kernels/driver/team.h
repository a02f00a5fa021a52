/* Phases of tasks shared among threads without barriers.
 *
 * A barrier waits for every thread, so one that the system has put to sleep stalls them all. Here a
 * phase ends when its tasks are done, whoever did them: each thread takes its own share first, which
 * keeps data in its cache, then what is left of the others'. A thread that wakes late finds the old
 * phases claimed and runs through them. */
#ifndef HBFAST_TEAM_H
#define HBFAST_TEAM_H

#include <math.h>
#include <sched.h>
#include <stdint.h>
#include <time.h>

typedef struct {
    int64_t value;
    char own_cache_lines[120];
} Counter;

/* The first of the next `n_tasks`. */
static inline int64_t claim_run(Counter *next, int64_t n_tasks) {
    return __atomic_fetch_add(&next->value, n_tasks, __ATOMIC_RELAXED);
}

typedef struct {
    Counter *done;   /* tasks finished, over all phases */
    Counter *shares; /* per thread: phase << 32 | tasks of its share claimed in that phase */
    int64_t n_threads, thread;
    int64_t phase, n_tasks, n_shares_seen, n_mine, n_due;
} Member;

static inline void begin_phase(Member *member, int64_t n_tasks) {
    member->phase += 1;
    member->n_tasks = n_tasks;
    member->n_due += n_tasks;
    member->n_shares_seen = member->n_mine = 0;
}

/* The next task of this phase, or -1. */
static inline int64_t claim_task(Member *member) {
    for (; member->n_shares_seen < member->n_threads; member->n_shares_seen++) {
        int64_t owner = (member->thread + member->n_shares_seen) % member->n_threads;
        int64_t first = member->n_tasks * owner / member->n_threads;
        int64_t size = member->n_tasks * (owner + 1) / member->n_threads - first;
        if (size == 0) continue;
        int64_t *share = &member->shares[owner].value;
        int64_t seen = __atomic_load_n(share, __ATOMIC_RELAXED);
        while (seen >> 32 <= member->phase) {
            int64_t taken = seen >> 32 == member->phase ? seen & 0xffffffff : 0;
            if (taken == size) break;
            int64_t next = member->phase << 32 | (taken + 1);
            if (__atomic_compare_exchange_n(share, &seen, next, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
                member->n_mine += 1;
                return first + taken;
            }
        }
    }
    return -1;
}

/* Publish this thread's tasks and wait for the rest. */
static inline void end_phase(Member *member) {
    if (member->n_mine) __atomic_fetch_add(&member->done->value, member->n_mine, __ATOMIC_RELEASE);
    for (int64_t spins = 0; __atomic_load_n(&member->done->value, __ATOMIC_ACQUIRE) < member->n_due; spins++) {
        /* A long wait suggests that the thread we wait for needs this very core. */
        if (spins > 1000) sched_yield();
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
}

static inline double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* How many threads to use. One that shares its core is put to sleep in mid-task and stalls the rest,
 * so it is better left out. Results do not depend on the number, which may therefore follow timings. */
typedef struct {
    int size, most;
    double elapsed, on_cores; /* since the last look */
    double rested, rest;      /* seconds since the crew was found crowded, and until it tries again */
} Crew;

static inline void resize_crew(Crew *crew, double elapsed, double on_cores) {
    crew->elapsed += elapsed;
    crew->on_cores += on_cores;
    if (crew->elapsed < 0.04) return; /* several of the scheduler's slices */
    int n_cores = (int)(crew->on_cores / crew->elapsed + 0.35);
    crew->rested += crew->elapsed;
    crew->elapsed = crew->on_cores = 0;
    if (n_cores < crew->size && crew->size > 1) {
        crew->size = n_cores > 1 ? n_cores : 1;
        /* A passing disturbance costs one short rest, and a lasting one few new tries. */
        crew->rest = crew->rest ? fmin(8 * crew->rest, 2) : 0.03;
        crew->rested = 0;
    } else if (crew->size == crew->most) {
        crew->rest = 0;
    } else if (crew->rested > crew->rest) {
        crew->size = crew->most;
    }
}

#endif
