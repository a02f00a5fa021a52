"""Threads that last for one call. With no pool, there is nothing to mend after a fork, and nothing spins while idle.

threadpoolctl knows a library by its file's name, hence this one's.
"""

from libc.stdlib cimport calloc, free

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void* attributes, void* (*start)(void*) noexcept nogil, void* argument)
    int pthread_detach(pthread_t)
    int pthread_mutex_init(pthread_mutex_t*, void* attributes)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_mutex_destroy(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void* attributes)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)
    int pthread_cond_destroy(pthread_cond_t*)

cdef struct Team:
    Part part
    void* job
    pthread_mutex_t lock
    pthread_cond_t idle
    int size, n_called, n_arrived, n_working, n_holders
    bint closed


cdef void run_team(Part part, void* job, int size) noexcept nogil:
    """Run `part` here as thread 0, and on up to `size - 1` helpers. When thread 0 returns, no work may be left to claim.

    A helper that the system has not started by then is not waited for, and never sees the job.
    """
    cdef Team* team = <Team*>calloc(1, sizeof(Team)) if size > 1 else NULL
    if team == NULL:
        part(job, 0)
        return
    team.part, team.job, team.size = part, job, size
    team.n_called = team.n_arrived = team.n_holders = 1
    pthread_mutex_init(&team.lock, NULL)
    pthread_cond_init(&team.idle, NULL)
    call_helpers(team)
    part(job, 0)
    pthread_mutex_lock(&team.lock)
    team.closed = True
    while team.n_working:
        pthread_cond_wait(&team.idle, &team.lock)
    unlock_and_leave(team)


cdef void call_helpers(Team* team) noexcept nogil:
    """Each thread starts two more, so that a large team gathers in logarithmic time."""
    cdef pthread_t helper
    pthread_mutex_lock(&team.lock)
    cdef int n_more = min(2, team.size - team.n_called)
    team.n_called += n_more
    team.n_holders += n_more
    pthread_mutex_unlock(&team.lock)
    for _ in range(n_more):
        if pthread_create(&helper, NULL, assist, team) == 0:
            pthread_detach(helper)
        else:
            pthread_mutex_lock(&team.lock)
            unlock_and_leave(team)


cdef void* assist(void* argument) noexcept nogil:
    cdef Team* team = <Team*>argument
    pthread_mutex_lock(&team.lock)
    cdef int thread = team.n_arrived
    if not team.closed:
        team.n_arrived += 1
        team.n_working += 1
        pthread_mutex_unlock(&team.lock)
        call_helpers(team)
        team.part(team.job, thread)
        pthread_mutex_lock(&team.lock)
        team.n_working -= 1
        pthread_cond_signal(&team.idle)
    unlock_and_leave(team)
    return NULL


cdef void unlock_and_leave(Team* team) noexcept nogil:
    team.n_holders -= 1
    cdef bint is_last = team.n_holders == 0
    pthread_mutex_unlock(&team.lock)
    if is_last:
        pthread_cond_destroy(&team.idle)
        pthread_mutex_destroy(&team.lock)
        free(team)
