# SPDX-License-Identifier: BSD-3-Clause

# The interpreter alone, which the fuzzer links too. The program chooses which libferrule to link.
shell_deps = [support_dep, jansson_dep, m_dep]
libshell = static_library('shell',
	files(
		'address.c',
		'ah.c',
		'capture.c',
		'check.c',
		'cm.c',
		'complete.c',
		'cq.c',
		'dev.c',
		'doctor.c',
		'engine.c',
		'event.c',
		'flow.c',
		'help.c',
		'icmp.c',
		'memory.c',
		'mr.c',
		'mw.c',
		'neighbour.c',
		'nouns.c',
		'objects.c',
		'path.c',
		'path_report.c',
		'pd.c',
		'ping.c',
		'places.c',
		'post.c',
		'probe.c',
		'pump.c',
		'qp.c',
		'rates.c',
		'reply.c',
		'script.c',
		'shell.c',
		'show.c',
		'signature.c',
		'table.c',
		'traffic.c',
		'values.c',
		'words.c',
		'wq.c',
	),
	include_directories: public_inc,
	dependencies: shell_deps,
)
shell_dep = declare_dependency(
	link_with: libshell,
	include_directories: include_directories('..'),
	dependencies: shell_deps,
)

ferrule_cli = executable('ferrule-cli',
	files('main.c', 'stream.c', 'terminal.c'),
	dependencies: [shell_dep, ferrule_dep, dependency('libedit')],
	install: true,
)
install_man('ferrule-cli.1')
install_subdir('../../examples/scripts', install_dir: get_option('datadir') / 'ferrule')
