/* Runs C++11 lambdas on a pool. Results and exceptions come back through std::future. */
#include <future>
#include <heddle.h>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <system_error>

class Pool
{
public:
	explicit Pool(const heddle_config &config = heddle_config_default())
	{
		check(heddle_pool_create(&config, &pool));
	}

	Pool(const Pool &) = delete;
	Pool &operator=(const Pool &) = delete;

	~Pool()
	{
		heddle_pool_destroy(pool);
	}

	/* The packaged task keeps exceptions out of the library. If it is dropped unrun, its future throws. */
	template <typename Function> auto submit(Function function) -> std::future<decltype(function())>
	{
		using Job = std::packaged_task<decltype(function())()>;
		std::unique_ptr<Job> job(new Job(std::move(function)));
		auto result = job->get_future();
		heddle_task task = {};

		task.arg = job.get();
		task.run = [](void *arg) {
			(*static_cast<Job *>(arg))();
			return 0;
		};
		task.done = [](void *arg, heddle_outcome, int) { delete static_cast<Job *>(arg); };
		check(heddle_submit(pool, &task, nullptr));
		/* The task is accepted, so `done` owns the job. */
		static_cast<void>(job.release());
		return result;
	}

private:
	static void check(int error)
	{
		if (error)
			throw std::system_error(-error, std::generic_category());
	}

	heddle_pool *pool = nullptr;
};

int main()
{
	try {
		Pool pool;
		auto product = pool.submit([] { return 6 * 7; });
		auto failure = pool.submit([] { throw std::range_error("too far"); });

		std::cout << "One task returned " << product.get();
		failure.get();
	} catch (const std::range_error &error) {
		std::cout << ", and one threw \"" << error.what() << "\"\n";
		return 0;
	} catch (const std::exception &error) {
		std::cerr << "lambdas: " << error.what() << '\n';
	}
	return 1;
}
