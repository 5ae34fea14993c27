/* Taskflow's executor, through its asynchronous tasks. */
#include "subjects/adapter.h"

/* Debian does not ship it, and the static checks read this file all the same. */
#if __has_include(<taskflow/taskflow.hpp>)

#include <bit>
#include <memory>
#include <taskflow/taskflow.hpp>

namespace
{

std::unique_ptr<tf::Executor> executor;

void start(const subject_setup *setup)
{
	executor.reset(new tf::Executor(setup->workers));
}

void stop()
{
	executor.reset();
}

bool submit(task_fn *run, void *arg)
{
	executor->silent_async([run, arg] { run(arg); });
	return true;
}

void call(task_fn *run, void *arg)
{
	executor->async([run, arg] { return run(arg); }).get();
}

} // namespace

const struct subject subject = {.version = tf::version, .start = start, .stop = stop, .submit = submit, .call = call};

#endif
