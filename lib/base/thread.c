/*
 * Starting threads with settings that are fixed beforehand.
 *
 * Linux gives a new thread the affinity, class, nice value, timer slack and signal mask of the thread that starts it,
 * which for a worker is whoever happened to submit. Attributes replace what they can before the thread's first
 * instruction, and the thread replaces the rest itself.
 *
 * Settings that the kernel refuses are an error when they are made. It may still refuse them later: the cpuset
 * shrinks, privileges are dropped, or the starter is nicer than an unprivileged thread can undo. The thread then runs
 * with what it can get, since tasks matter more than where they run.
 */
#include "base/thread.h"

#include "base/cpus.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define MAX_STACK_SIZE ((size_t)1 << 30)
#define MAX_THREAD_NAME 15
#define KERNEL_TIMER_SLACK_NS 50000

static const char *check_cpus(const struct heddle_config *config)
{
	if (!config->cpus)
		return config->cpu_count ? "cpu_count must be 0 when cpus is NULL" : NULL;
	if (!config->cpu_count || config->cpu_count > CPU_LIMIT)
		return "cpu_count must be from 1 to 8192 when cpus is set";
	unsigned present = (unsigned)get_nprocs_conf();

	for (size_t i = 0; i < config->cpu_count; i++)
		if (config->cpus[i] >= present || config->cpus[i] >= CPU_LIMIT)
			return "cpus names a CPU that this machine does not have";
	return NULL;
}

static const char *check_class(enum heddle_sched sched, int priority)
{
	switch (sched) {
	case HEDDLE_SCHED_CREATOR:
	case HEDDLE_SCHED_IDLE:
		return priority ? "sched_priority must be 0 for the CREATOR and IDLE classes" : NULL;
	case HEDDLE_SCHED_OTHER:
	case HEDDLE_SCHED_BATCH:
		return priority < -20 || priority > 19 ? "sched_priority must be a nice value, from -20 to 19" : NULL;
	case HEDDLE_SCHED_FIFO:
	case HEDDLE_SCHED_RR:
		return priority < 1 || priority > 99 ? "sched_priority must be from 1 to 99 for FIFO and RR" : NULL;
	}
	return "sched is not a known scheduling class";
}

const char *heddle__thread_settings_check(const struct heddle_config *config)
{
	if (config->stack_size && config->stack_size < (size_t)PTHREAD_STACK_MIN)
		return "stack_size must be 0 or at least PTHREAD_STACK_MIN";
	if (config->stack_size > MAX_STACK_SIZE)
		return "stack_size must be at most 1 GiB";
	const char *fault = check_cpus(config);

	return fault ? fault : check_class(config->sched, config->sched_priority);
}

static bool is_real_time(int policy)
{
	return policy == SCHED_FIFO || policy == SCHED_RR;
}

/* The class that a thread started by the caller would have. */
static struct thread_class inherited_class(void)
{
	struct thread_class sched = {.policy = sched_getscheduler(0), .nice = getpriority(PRIO_PROCESS, 0)};
	struct sched_param param;

	if (sched.policy & SCHED_RESET_ON_FORK) {
		sched.policy &= ~SCHED_RESET_ON_FORK;
		if (sched.policy != SCHED_BATCH && sched.policy != SCHED_IDLE)
			sched.policy = SCHED_OTHER;
		if (sched.nice < 0)
			sched.nice = 0;
	}
	if (is_real_time(sched.policy) && !sched_getparam(0, &param))
		sched.priority = param.sched_priority;
	return sched;
}

static struct thread_class configured_class(const struct heddle_config *config)
{
	static const int policies[] = {
		[HEDDLE_SCHED_OTHER] = SCHED_OTHER, [HEDDLE_SCHED_BATCH] = SCHED_BATCH,
		[HEDDLE_SCHED_IDLE] = SCHED_IDLE,   [HEDDLE_SCHED_FIFO] = SCHED_FIFO,
		[HEDDLE_SCHED_RR] = SCHED_RR,
	};
	struct thread_class sched = inherited_class();

	if (config->sched == HEDDLE_SCHED_CREATOR)
		return sched;
	sched.policy = policies[config->sched];
	sched.priority = is_real_time(sched.policy) ? config->sched_priority : 0;
	if (sched.policy == SCHED_OTHER || sched.policy == SCHED_BATCH)
		sched.nice = config->sched_priority;
	return sched;
}

static int take_policy(const struct thread_class *sched)
{
	struct sched_param param = {.sched_priority = sched->priority};

	return -pthread_setschedparam(pthread_self(), sched->policy, &param);
}

/* On Linux the nice value belongs to the thread, whatever PRIO_PROCESS suggests. */
static int take_nice(const struct thread_class *sched)
{
	return setpriority(PRIO_PROCESS, 0, sched->nice) ? -EPERM : 0;
}

/* Signals that belong to the thread that caused them, and the profiler's, stay deliverable. */
static void asynchronous_signals(sigset_t *set)
{
	static const int kept[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};

	sigfillset(set);
	for (size_t i = 0; i < sizeof(kept) / sizeof(*kept); i++)
		sigdelset(set, kept[i]);
}

/* Sets the attributes that cost nothing and that the kernel cannot refuse. The caller destroys them in any case. */
static int init_attributes(pthread_attr_t *attr, size_t stack_size)
{
	sigset_t blocked;

	pthread_attr_init(attr);
	if (stack_size)
		pthread_attr_setstacksize(attr, stack_size);
	asynchronous_signals(&blocked);
	return -pthread_attr_setsigmask_np(attr, &blocked);
}

struct trial {
	struct thread_settings *settings;
	int error;
};

static void *run_trial(void *arg)
{
	struct trial *trial = arg;
	struct cpu_mask *cpus = trial->settings->cpus;

	/* Reading the set back drops the CPUs that are offline or outside the cpuset. */
	if (sched_setaffinity(0, sizeof(*cpus), cpus->sets) || sched_getaffinity(0, sizeof(*cpus), cpus->sets))
		trial->error = -errno;
	if (!trial->error)
		trial->error = take_nice(&trial->settings->sched);
	if (!trial->error)
		trial->error = take_policy(&trial->settings->sched);
	return NULL;
}

/* Only the kernel knows what it allows, and some changes cannot be undone, so a passing thread tries them. */
static int try_settings(struct thread_settings *settings)
{
	struct trial trial = {.settings = settings};
	pthread_attr_t attr;
	pthread_t thread;
	int error = init_attributes(&attr, 0);

	if (!error)
		error = -pthread_create(&thread, &attr, run_trial, &trial);
	pthread_attr_destroy(&attr);
	if (error)
		return -ENOMEM;
	pthread_join(thread, NULL);
	return trial.error;
}

static int choose_cpus(struct cpu_mask *cpus, const struct heddle_config *config)
{
	if (!config->cpus)
		return sched_getaffinity(0, sizeof(*cpus), cpus->sets) ? -errno : 0;
	for (size_t i = 0; i < config->cpu_count; i++)
		CPU_SET_S(config->cpus[i], sizeof(*cpus), cpus->sets);
	return 0;
}

int heddle__thread_settings_init(struct thread_settings *settings, const struct heddle_config *config)
{
	size_t page = (size_t)getpagesize();
	/* A real-time thread reports no slack, and setting none would mean the starter's. */
	int slack_ns = prctl(PR_GET_TIMERSLACK);

	*settings = (struct thread_settings){
		.cpus = calloc(1, sizeof(*settings->cpus)),
		.pin = config->pin_workers,
		.stack_size = (config->stack_size + page - 1) / page * page,
		.sched = configured_class(config),
		.timer_slack_ns = slack_ns > 0 ? (unsigned long)slack_ns : KERNEL_TIMER_SLACK_NS,
		.start_thread = config->start_thread,
		.context = config->context,
	};
	if (!settings->cpus)
		return -ENOMEM;
	int error = choose_cpus(settings->cpus, config);

	if (!error && (config->cpus || config->sched != HEDDLE_SCHED_CREATOR))
		error = try_settings(settings);
	if (error) {
		heddle__thread_settings_destroy(settings);
		return error;
	}
	settings->cpu_count = (unsigned)CPU_COUNT_S(sizeof(*settings->cpus), settings->cpus->sets);
	return 0;
}

void heddle__thread_settings_destroy(struct thread_settings *settings)
{
	free(settings->cpus);
	settings->cpus = NULL;
}

unsigned heddle__thread_settings_cpus(const struct thread_settings *settings)
{
	return settings->cpu_count;
}

static void seat_cpus(const struct thread_settings *settings, unsigned seat, struct cpu_mask *cpus)
{
	if (!settings->pin) {
		*cpus = *settings->cpus;
		return;
	}
	unsigned cpu = 0;

	for (unsigned skip = seat % settings->cpu_count;; cpu++)
		if (CPU_ISSET_S(cpu, sizeof(*cpus), settings->cpus->sets) && !skip--)
			break;
	CPU_ZERO_S(sizeof(*cpus), cpus->sets);
	CPU_SET_S(cpu, sizeof(*cpus), cpus->sets);
}

/*
 * An affinity or a class in the attributes makes glibc hold the new thread and wake it again, which delays its
 * start. So each is left out when the starter has it already. A factory gets both: it may start the thread from
 * another one.
 */
static int add_affinity(pthread_attr_t *attr, const struct thread_settings *settings, unsigned seat)
{
	struct cpu_mask wanted;
	struct cpu_mask inherited;

	seat_cpus(settings, seat, &wanted);
	if (!settings->start_thread && !sched_getaffinity(0, sizeof(inherited), inherited.sets) &&
	    CPU_EQUAL_S(sizeof(wanted), wanted.sets, inherited.sets))
		return 0;
	return -pthread_attr_setaffinity_np(attr, sizeof(wanted), wanted.sets);
}

static bool attributes_carry(int policy)
{
	return policy == SCHED_OTHER || is_real_time(policy);
}

static void add_class(pthread_attr_t *attr, const struct thread_settings *settings)
{
	const struct thread_class *sched = &settings->sched;
	struct sched_param param = {.sched_priority = sched->priority};

	if (!attributes_carry(sched->policy))
		return;
	if (!settings->start_thread) {
		struct thread_class inherited = inherited_class();

		if (inherited.policy == sched->policy && inherited.priority == sched->priority)
			return;
	}
	pthread_attr_setinheritsched(attr, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(attr, sched->policy);
	pthread_attr_setschedparam(attr, &param);
}

/* The kernel tries the affinity first, and refuses it with EINVAL; then the class, with EPERM. */
static int create_thread(pthread_attr_t *attr, void *(*entry)(void *), void *arg)
{
	pthread_t thread;
	int error = pthread_create(&thread, attr, entry, arg);

	if (error == EINVAL) {
		struct cpu_mask any;

		memset(&any, 0xff, sizeof(any));
		pthread_attr_setaffinity_np(attr, sizeof(any), any.sets);
		error = pthread_create(&thread, attr, entry, arg);
	}
	if (error == EPERM) {
		pthread_attr_setinheritsched(attr, PTHREAD_INHERIT_SCHED);
		error = pthread_create(&thread, attr, entry, arg);
	}
	return error;
}

int heddle__thread_start(const struct thread_settings *settings, unsigned seat, void *(*entry)(void *), void *arg)
{
	pthread_attr_t attr;
	int error = init_attributes(&attr, settings->stack_size);

	if (!error)
		error = add_affinity(&attr, settings, seat);
	if (!error) {
		add_class(&attr, settings);
		error = settings->start_thread ? settings->start_thread(&attr, entry, arg, settings->context)
					       : create_thread(&attr, entry, arg);
	}
	pthread_attr_destroy(&attr);
	/* This also serves a factory that returns pthread_create()'s result as it is. */
	return error > 0 ? -error : error;
}

static void take_name(const char *pool_name, unsigned number)
{
	char name[MAX_THREAD_NAME + 1];
	char suffix[sizeof("-4294967295")];
	size_t suffix_length = (size_t)snprintf(suffix, sizeof(suffix), "-%u", number);
	size_t length = strnlen(pool_name, MAX_THREAD_NAME - suffix_length);

	/* The first byte that is cut must not continue a UTF-8 sequence. */
	while (length && ((unsigned char)pool_name[length] & 0xc0) == 0x80)
		length--;
	memcpy(name, pool_name, length);
	memcpy(name + length, suffix, suffix_length + 1);
	pthread_setname_np(pthread_self(), name);
}

void heddle__thread_enter(const struct thread_settings *settings, const char *pool_name, unsigned number)
{
	if (settings->start_thread) {
		sigset_t blocked;

		/* The factory may have ignored the attributes. */
		asynchronous_signals(&blocked);
		pthread_sigmask(SIG_BLOCK, &blocked, NULL);
	}
	take_name(pool_name, number);
	take_nice(&settings->sched);
	if (!attributes_carry(settings->sched.policy))
		take_policy(&settings->sched);
	prctl(PR_SET_TIMERSLACK, settings->timer_slack_ns);
}
