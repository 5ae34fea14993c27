/* folly's CPUThreadPoolExecutor, with its default queue, and jemalloc where folly was built for it. */
#include "subjects/adapter.h"

/* Debian does not ship it, and the static checks read this file all the same. */
#if __has_include(<folly/Executor.h>)

#include <folly/executors/CPUThreadPoolExecutor.h>
#include <folly/synchronization/Baton.h>
#include <memory>

namespace
{

std::unique_ptr<folly::CPUThreadPoolExecutor> executor;

const char *version()
{
	return FOLLY_RELEASE;
}

void start(const subject_setup *setup)
{
	executor.reset(new folly::CPUThreadPoolExecutor(setup->workers));
}

void stop()
{
	executor->join();
	executor.reset();
}

bool submit(task_fn *run, void *arg)
{
	executor->add([run, arg] { run(arg); });
	return true;
}

/* A folly future waits on a baton too, after allocating its shared state. */
void call(task_fn *run, void *arg)
{
	folly::Baton<> ended;

	executor->add([run, arg, &ended] {
		run(arg);
		ended.post();
	});
	ended.wait();
}

} // namespace

const struct subject subject = {.version = version, .start = start, .stop = stop, .submit = submit, .call = call};

#endif
