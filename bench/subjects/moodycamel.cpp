/* moodycamel's blocking queue with threads on it: no executor, but a measure of what a bare queue costs. */
#include "subjects/adapter.h"

#include <concurrentqueue/blockingconcurrentqueue.h>
#include <memory>
#include <thread>
#include <vector>

namespace
{

struct job {
	task_fn *run; /* Null tells a worker to exit. */
	void *arg;
};

std::unique_ptr<moodycamel::BlockingConcurrentQueue<job>> queue;
std::vector<std::thread> workers;

const char *version()
{
	return "a bare queue";
}

void work()
{
	moodycamel::ConsumerToken token(*queue);

	for (job next{}; queue->wait_dequeue(token, next), next.run;)
		next.run(next.arg);
}

void start(const subject_setup *setup)
{
	queue.reset(new moodycamel::BlockingConcurrentQueue<job>());
	while (workers.size() < setup->workers)
		workers.emplace_back(work);
}

bool submit(task_fn *run, void *arg)
{
	return queue->enqueue({run, arg});
}

void stop()
{
	for (size_t i = 0; i < workers.size(); i++)
		submit(nullptr, nullptr);
	for (std::thread &worker : workers)
		worker.join();
}

} // namespace

const struct subject subject = {.version = version, .start = start, .stop = stop, .submit = submit};
