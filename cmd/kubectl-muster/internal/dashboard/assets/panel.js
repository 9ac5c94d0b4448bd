// A panel asks one route, and shows the answer or why there is none.
import { ask } from './api.js';
import { byId, patch } from './dom.js';
import { age } from './format.js';
import { empty, notice } from './parts.js';

const withoutServer = {
  offline: 'kubectl muster dashboard does not answer.',
  locked: 'This browser lacks the dashboard’s token.',
};

export class Panel {
  answer = { state: 'loading' };
  #asked = '';
  #waiting = false;

  /**
   * The definition has an id, which is that of the element and of the route, and these functions: parameters() for
   * the request, render(data) for the body, and optionally controls(data) for the header and drawn(data, body).
   */
  constructor(definition, onAnswer) {
    this.definition = definition;
    this.onAnswer = onAnswer;
    this.element = byId(definition.id);
  }

  get isShown() { return !this.element.hidden; }

  async refresh() {
    const parameters = this.definition.parameters();
    const question = JSON.stringify(parameters);
    const isNew = question !== this.#asked;
    if (this.#waiting && !isNew) return;
    this.#asked = question;
    this.#waiting = true;
    let answer = await ask(this.definition.id, parameters);
    if (question !== this.#asked) return;
    this.#waiting = false;

    const cause = answer.state;
    if (cause in withoutServer) {
      const kept = !isNew && this.answer.data ? { ...this.answer, state: 'stale' } : { state: 'error' };
      answer = { ...kept, cause, problem: withoutServer[cause] };
    }
    this.answer = answer;
    this.draw();
    this.onAnswer(this);
  }

  /** Drops what would be taken for an answer about something else. */
  forget() {
    this.answer = { state: 'loading' };
    this.#asked = '';
    this.draw();
  }

  draw() {
    const answer = this.isShown ? this.answer : { state: 'loading' };
    const { state, data } = answer;
    const body = this.element.querySelector('.body');
    this.element.dataset.state = state;
    this.element.ariaBusy = state === 'loading';
    if (this.definition.controls) patch(this.element.querySelector('.controls'), this.definition.controls(data));
    patch(body, explain(answer), data && this.definition.render(data));
    if (data) this.definition.drawn?.(data, body);
  }
}

function explain({ state, problem, asOf }) {
  switch (state) {
    case 'loading': return empty('Loading…');
    case 'stale': return notice(state, `Not live: this is ${age(asOf)} old.`, problem);
    case 'forbidden': return notice(state, 'You may not see this.', problem);
    case 'error': return notice(state, 'This cannot be shown.', problem);
    default: return null;
  }
}
