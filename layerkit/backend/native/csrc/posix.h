/* The part of system.h that Linux and macOS share. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void set_priority(pthread_attr_t *attributes);

bool start_thread(void *(*work)(void *), void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    set_priority(&attributes);
    sigset_t all, before; /* signals are for Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const bool has_started = !pthread_create(&thread, &attributes, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

void yield_thread(void) { sched_yield(); }

void sleep_while_equal(const atomic_uint_fast64_t *counter, uint64_t value) {
    pthread_mutex_lock(&sleep_lock);
    while (*counter == value) pthread_cond_wait(&changed, &sleep_lock);
    pthread_mutex_unlock(&sleep_lock);
}

void wake_sleepers(void) {
    pthread_mutex_lock(&sleep_lock);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&sleep_lock);
}

static void forget_sleepers(void) {
    sleep_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

void call_in_forked_child(void (*callback)(void)) {
    pthread_atfork(NULL, NULL, forget_sleepers);
    pthread_atfork(NULL, NULL, callback);
}

int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void free_aligned(void *start) { free(start); }
