/* Squares a number on a pool, and waits for the result. */
#include <heddle.h>
#include <stdio.h>

static int square(void *arg)
{
	int *number = arg;

	*number *= *number;
	return 0;
}

int main(void)
{
	struct heddle_config config = heddle_config_default();
	struct heddle_pool *pool;
	struct heddle_future *future;
	int number = 12;
	struct heddle_task task = {.run = square, .arg = &number};

	if (heddle_pool_create(&config, &pool))
		return 1;
	int error = heddle_submit(pool, &task, &future);

	if (!error) {
		heddle_future_wait(future, HEDDLE_FOREVER);
		heddle_future_release(future);
		printf("12 squared is %d\n", number);
	}
	heddle_pool_destroy(pool);
	return error != 0;
}
