/* Asio's thread_pool, with its steady timers, and an io_context as the event loop. */
#include "subjects/adapter.h"

#include <asio.hpp>
#include <memory>
#include <vector>

namespace
{

std::unique_ptr<asio::thread_pool> pool;
std::vector<asio::basic_waitable_timer<std::chrono::steady_clock, asio::wait_traits<std::chrono::steady_clock>,
				       asio::thread_pool::executor_type>>
	timers;

/* Of offload(), and touched only by its thread. */
std::unique_ptr<asio::io_context> loop;
uint64_t total, in_flight, sent, drained;

const char *version()
{
	static const std::string text = std::to_string(ASIO_VERSION / 100000) + "." +
					std::to_string(ASIO_VERSION / 100 % 1000) + "." +
					std::to_string(ASIO_VERSION % 100);

	return text.c_str();
}

void start(const subject_setup *setup)
{
	pool.reset(new asio::thread_pool(setup->workers));
	loop.reset(new asio::io_context(1));
	timers.reserve(setup->timers);
	for (size_t slot = 0; slot < setup->timers; slot++)
		timers.emplace_back(pool->get_executor());
}

void stop()
{
	pool->join();
	timers.clear();
}

bool submit(task_fn *run, void *arg)
{
	asio::post(*pool, [run, arg] { run(arg); });
	return true;
}

void schedule(size_t slot, task_fn *run, void *arg, int64_t delay_ns)
{
	timers[slot].expires_after(std::chrono::nanoseconds(delay_ns));
	timers[slot].async_wait([run, arg](const asio::error_code &error) {
		if (!error)
			run(arg);
	});
}

void cancel(size_t slot)
{
	timers[slot].cancel();
}

void send(task_fn *run)
{
	const uint64_t id = sent++;

	asio::post(*pool, [run, id] {
		run(reinterpret_cast<void *>(id));
		asio::post(*loop, [run] {
			if (sent < total)
				send(run);
			else if (++drained == in_flight)
				loop->stop();
		});
	});
}

void offload(task_fn *run, uint64_t count, unsigned depth)
{
	const auto work = asio::make_work_guard(*loop);

	total = count;
	in_flight = std::min<uint64_t>(count, depth);
	for (sent = drained = 0; sent < in_flight;)
		send(run);
	loop->restart();
	loop->run();
}

} // namespace

const struct subject subject = {
	.version = version,
	.start = start,
	.stop = stop,
	.submit = submit,
	.schedule = schedule,
	.cancel = cancel,
	.offload = offload,
};
