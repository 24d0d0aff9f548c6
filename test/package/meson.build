# SPDX-License-Identifier: BSD-3-Clause

# What is shipped has no sanitizer.
if get_option('b_sanitize') != 'none'
	subdir_done()
endif

test('abi_check', python, args: [pytest_args, files('test_abi_check.py')], suite: 'package')

# Alone, since installing may rebuild.
test('install', python,
	args: [pytest_args, files('test_install.py')],
	is_parallel: false,
	suite: 'package',
)

test('dist', python,
	args: [pytest_args, files('test_dist.py')],
	is_parallel: false,
	suite: 'dist',
	timeout: 120,
)
