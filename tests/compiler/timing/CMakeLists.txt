hlod_test(timing hlod_plan hlod_test_util)
