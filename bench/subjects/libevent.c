/*
 * libevent's timers: a thread-safe base with precise timers, dispatched by one thread.
 *
 * Events live in the caller's memory, and equal delays use a common timeout, as libevent's manual advises.
 */
#include "harness/memory.h"
#include "harness/report.h"
#include "subjects/adapter.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <event2/thread.h>
#include <pthread.h>

struct timer {
	struct event event;
	task_fn *run;
	void *arg;
};

static struct event_base *base;
static pthread_t dispatcher;
static struct timer *timers;
static bool equal_delays;
static const struct timeval *common_timeout; /* Set by the first schedule(), which no other thread races. */

static void *dispatch(void *arg)
{
	event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
	return arg;
}

static void fire(evutil_socket_t fd, short events, void *arg)
{
	const struct timer *timer = arg;

	(void)fd;
	(void)events;
	timer->run(timer->arg);
}

static void start(const struct subject_setup *setup)
{
	struct event_config *config;

	evthread_use_pthreads();
	config = event_config_new();
	/* With the cached time, a timer armed from another thread can fire early. */
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
	base = event_base_new_with_config(config);
	event_config_free(config);
	if (!base || pthread_create(&dispatcher, NULL, dispatch, NULL))
		fail("cannot start the event loop");
	equal_delays = setup->equal_delays;
	timers = allocate(setup->timers, sizeof(*timers));
	for (size_t slot = 0; slot < setup->timers; slot++)
		evtimer_assign(&timers[slot].event, base, fire, &timers[slot]);
}

static void stop(void)
{
	event_base_loopexit(base, NULL);
	pthread_join(dispatcher, NULL);
}

static void schedule(size_t slot, task_fn *run, void *arg, int64_t delay_ns)
{
	const int64_t delay_us = delay_ns > 0 ? (delay_ns + 999) / 1000 : 0;
	const struct timeval delay = {delay_us / 1000000, delay_us % 1000000};

	if (equal_delays && !common_timeout)
		common_timeout = event_base_init_common_timeout(base, &delay);
	timers[slot].run = run;
	timers[slot].arg = arg;
	if (evtimer_add(&timers[slot].event, equal_delays ? common_timeout : &delay))
		fail("cannot add a timer");
}

static void cancel(size_t slot)
{
	evtimer_del(&timers[slot].event);
}

const struct subject subject = {
	.version = event_get_version,
	.start = start,
	.stop = stop,
	.schedule = schedule,
	.cancel = cancel,
};
