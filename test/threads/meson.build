# SPDX-License-Identifier: BSD-3-Clause

# Each test, and the functions that it wraps.
foreach name, link_args : {
	'engines': [],
	'memory_callback': '-Wl,--wrap=rte_malloc_socket,--wrap=rte_free',
	'registration': '-Wl,--wrap=pwrite64',
	'revocation': [],
}
	test(name,
		executable('test_' + name, 'test_' + name + '.c', 'cable.c', 'crew.c',
			link_args: link_args,
			dependencies: [ferrule_internal_dep, app_common_dep, cmocka_dep]),
		suite: 'threads',
		is_parallel: false,
	)
endforeach
