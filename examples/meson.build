# SPDX-License-Identifier: BSD-3-Clause

subdir('nvmeof-target')
subdir('rping')

embedded_example = executable('embedded', 'embedded.c', dependencies: [ferrule_dep, support_dep])
hello_example = executable('hello', 'hello.c', dependencies: ferrule_dep)
subdir('keys')
