// The Load view: takes a file, and shows its page.

import { el, fill, focusOn, note } from './dom.js'
import { LoadForm } from './load-form.js'

export function loadView() {
  const chooser = el('input', { type: 'file', className: 'unseen' })
  const zone = el(
    'label',
    'drop',
    chooser,
    el('strong', '', 'Drop a file, or choose one'),
    note('Parquet, CSV, JSON or Arrow'),
  )
  const refusal = el('div', { className: 'slot', role: 'status' })
  const page = el('div', 'slot')
  /** @type {LoadForm | undefined} */
  let form

  /** @param {File} file */
  function open(file) {
    if (form?.isLoading)
      return fill(refusal, el('p', 'warning', `${file.name} was not opened, because a load was running.`))
    form?.close()
    form = new LoadForm(file)
    zone.classList.add('compact')
    fill(refusal)
    fill(page, form.element)
    focusOn(form.heading)
  }

  chooser.onchange = () => {
    if (chooser.files?.[0]) open(chooser.files[0])
    // So that the same file can be chosen again, once it has been mended.
    chooser.value = ''
  }
  return { element: el('div', 'page narrow', zone, refusal, page), open }
}
