/* An I/O service in its process: the choice of back end, threads, descriptors, signals and fork. */
#include "io.h"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define DESCRIPTORS_CHECKED 256

SUITE(io_service);

static bool uring_is_possible(void)
{
	struct io_uring_params parameters = {0};
	const int fd = (int)syscall(SYS_io_uring_setup, 1, &parameters);

	return fd >= 0 && !close(fd) && (parameters.features & IORING_FEAT_NATIVE_WORKERS) && native_build;
}

static void use_files_and_sockets(void)
{
	const struct pair pair = socket_pair(0);
	const int fd = temporary_file();
	char byte = 0;
	struct heddle_future *future = begin_waiting(heddle_io_recv(pair.near, &byte, 1, 0));

	CHECK_EQ(perform(heddle_io_send(pair.far, "x", 1, 0)), 1);
	CHECK_EQ(status_of(future), 1);
	CHECK_EQ(perform(within(MILLISECOND, heddle_io_recv(pair.near, &byte, 1, 0))), -ETIMEDOUT);
	CHECK_EQ(perform(heddle_io_write(fd, &byte, 1, 0)), 1);
	CHECK_OK(perform(heddle_io_fsync(fd, 0)));
	close_pair(pair);
	close(fd);
}

/* Returns the back end that a service gets, having tried it, or the error. */
static int backend_for(const struct heddle_io_config *config)
{
	const int error = heddle_io_create(config, &io);

	if (error)
		return error;

	const enum heddle_io_backend backend = heddle_io_backend_in_use(io);

	use_files_and_sockets();
	CHECK_OK(heddle_io_destroy(io));
	return (int)backend;
}

Test(io_service, the_back_end_is_the_best_possible_or_the_one_asked_for)
{
	const bool possible = uring_is_possible();
	const int forced = backend_for(&(struct heddle_io_config){.backend = HEDDLE_IO_URING, .never_spin = true});

	CHECK(possible ? forced == HEDDLE_IO_URING : forced < 0);
	CHECK_EQ(backend_for(NULL), possible ? HEDDLE_IO_URING : HEDDLE_IO_BLOCKING);
	CHECK_EQ(backend_for(&(struct heddle_io_config){.backend = HEDDLE_IO_BLOCKING, .workers = 1}),
		 HEDDLE_IO_BLOCKING);
	CHECK_EQ(backend_for(&(struct heddle_io_config){.backend = HEDDLE_IO_BLOCKING + 1}), -EINVAL);
	CHECK_EQ(backend_for(&(struct heddle_io_config){.workers = HEDDLE_MAX_WORKERS + 1}), -EINVAL);
	CHECK_EQ(heddle_io_create(NULL, NULL), -EINVAL);
	CHECK_EQ(heddle_io_stop(NULL), -EINVAL);
	CHECK_OK(heddle_io_destroy(NULL));
}

/* Each test is a child process of the runner, so the filter goes with it. */
static void check_fallback_without(unsigned system_call)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const bool was_possible = uring_is_possible();
	const unsigned descriptors = count_descriptors();

	CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}));
	CHECK_EQ(backend_for(NULL), HEDDLE_IO_BLOCKING);

	const int forced = backend_for(&(struct heddle_io_config){.backend = HEDDLE_IO_URING});

	CHECK(was_possible ? forced == -EPERM : forced < 0);
	CHECK_EQ(count_descriptors(), descriptors);
}

Test(io_service, it_falls_back_when_a_ring_may_not_be_made)
{
	check_fallback_without(SYS_io_uring_setup);
}

Test(io_service, it_falls_back_when_a_ring_may_not_be_entered)
{
	check_fallback_without(SYS_io_uring_enter);
}

Test(io_service, destroy_cancels_what_is_pending_and_leaves_no_thread_or_descriptor)
{
	const struct pair pair = socket_pair(0);
	struct heddle_future *futures[2] = {0};
	size_t count = 0;

	/* A sanitizer starts a thread of its own along with the first. */
	backend_for(NULL);
	io = NULL;

	const unsigned threads = count_threads(), descriptors = count_descriptors();

	FOR_EACH_BACKEND () {
		use_files_and_sockets();
		futures[count++] = begin_waiting(heddle_io_poll(pair.near, POLLIN));
	}
	while (count--) {
		CHECK_EQ(heddle_future_cancel(futures[count], true), -EALREADY);
		CHECK_EQ(status_of(futures[count]), -ECANCELED);
	}
	CHECK_EQ(count_descriptors(), descriptors);
	EVENTUALLY(count_threads() <= threads);
}

Test(io_service, its_descriptors_are_close_on_exec)
{
	int before[DESCRIPTORS_CHECKED];

	for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++)
		before[fd] = fcntl(fd, F_GETFD);
	FOR_EACH_BACKEND () {
		unsigned added = 0;

		for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++) {
			CHECK(fcntl(fd, F_GETFD) == before[fd] || fcntl(fd, F_GETFD) == FD_CLOEXEC);
			added += fcntl(fd, F_GETFD) != before[fd];
		}
		CHECK_EQ(added, 2);
	}
}

static struct heddle_future *orphan;

static void *create_and_submit(void *pair)
{
	static char byte;

	if (next_backend())
		orphan = begin_waiting(heddle_io_recv(((struct pair *)pair)->near, &byte, 1, 0));
	return NULL;
}

Test(io_service, it_outlives_the_thread_that_created_it_and_submitted)
{
	struct pair pair = socket_pair(0);

	while (join_thread(start_thread(create_and_submit, &pair)), io) {
		CHECK_EQ(write(pair.far, "x", 1), 1);
		CHECK_EQ(status_of(orphan), 1);
	}
}

static pid_t io_thread(void)
{
	DIR *threads = opendir("/proc/self/task");
	pid_t found = 0;

	for (const struct dirent *entry; threads && (entry = readdir(threads));) {
		const int folder = openat(dirfd(threads), entry->d_name, O_DIRECTORY);
		const int fd = openat(folder, "comm", O_RDONLY);
		char name[32] = {0};

		/* Threads are listed oldest first, and an earlier service's may still be on its way out. */
		if (read(fd, name, sizeof(name) - 1) > 0 && strcmp(name, "heddle-io-0\n") == 0)
			found = (pid_t)strtol(entry->d_name, NULL, 10);
		close(fd);
		close(folder);
	}
	if (threads)
		closedir(threads);
	return found;
}

static void ignore_signal(int number)
{
	(void)number;
}

/* SIGPROF is the one asynchronous signal that reaches the library's threads. */
Test(io_service, signals_neither_end_an_operation_nor_shorten_its_timeout)
{
	CHECK(signal(SIGPROF, ignore_signal) != SIG_ERR);
	FOR_EACH_BACKEND () {
		const struct pair pair = socket_pair(0);
		const pid_t thread = io_thread();
		const int64_t start_ns = now_ns();
		struct heddle_future *future = begin(within(3 * MOMENT, heddle_io_poll(pair.near, POLLIN)));

		EVENTUALLY(!tgkill(getpid(), thread, SIGPROF) && heddle_future_outcome(future));
		CHECK_GE(now_ns() - start_ns, 3 * MOMENT);
		CHECK_EQ(status_of(future), -ETIMEDOUT);
		close_pair(pair);
	}
}

static bool stays_asleep(pid_t thread)
{
	const uint64_t switches = thread_switches(thread);

	pause_ns(MOMENT);
	return thread_sleeps(thread) && thread_switches(thread) == switches;
}

Test(io_service, its_thread_sleeps_while_operations_wait)
{
	const struct pair pair = socket_pair(0);

	FOR_EACH_BACKEND () {
		use_files_and_sockets();
		heddle_future_release(begin_waiting(within(HOUR, heddle_io_poll(pair.near, POLLIN))));
		EVENTUALLY(stays_asleep(io_thread()));
	}
}

Test(io_service, the_child_of_a_fork_is_refused_and_disturbs_nothing)
{
	FOR_EACH_BACKEND () {
		const struct pair pair = socket_pair(0);
		char byte;
		const struct heddle_io_request request = heddle_io_recv(pair.near, &byte, 1, 0);
		struct heddle_future *future = begin_waiting(request);
		const pid_t child = fork();
		int status;

		if (!child)
			_exit(heddle_io_submit(io, &request, NULL, NULL) != -ECHILD ||
			      heddle_future_cancel(future, true) != -ECHILD ||
			      heddle_future_wait(future, HEDDLE_FOREVER) != -ECHILD || heddle_io_stop(io) != -ECHILD ||
			      heddle_io_destroy(io) != -ECHILD);
		CHECK_EQ(waitpid(child, &status, 0), child);
		CHECK_OK(status);
		CHECK_EQ(write(pair.far, "x", 1), 1);
		CHECK_EQ(status_of(future), 1);
		close_pair(pair);
	}
}
