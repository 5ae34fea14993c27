/*
 * oneTBB: a task arena with no slot reserved for the submitter.
 *
 * Work from outside is enqueued. A task that submits tasks spawns them into a task group, which is oneTBB's fast way.
 * Waiting on a task group would run the task in the caller, so submit and wait uses the harness's semaphore.
 */
#include "subjects/adapter.h"

#include <memory>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <oneapi/tbb/version.h>

namespace
{

std::unique_ptr<tbb::global_control> limit;
std::unique_ptr<tbb::task_arena> arena;
std::unique_ptr<tbb::task_group> spawned;
thread_local bool on_worker;

void start(const subject_setup *setup)
{
	limit.reset(new tbb::global_control(tbb::global_control::max_allowed_parallelism, setup->workers + 1));
	arena.reset(new tbb::task_arena(static_cast<int>(setup->workers), 0));
	arena->initialize();
	spawned.reset(new tbb::task_group());
}

void stop()
{
	arena->execute([] { spawned->wait(); });
}

bool submit(task_fn *run, void *arg)
{
	const auto task = [run, arg] {
		on_worker = true;
		run(arg);
	};

	if (on_worker)
		spawned->run(task);
	else
		arena->enqueue(task);
	return true;
}

} // namespace

const struct subject subject = {.version = TBB_runtime_version, .start = start, .stop = stop, .submit = submit};
