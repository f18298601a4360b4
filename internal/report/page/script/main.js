// Starts the page, and draws it again whenever the state changes.
import {drawAnswer} from './answer.js';
import {choose} from './choice.js';
import {byId, keepingFocus} from './dom.js';
import {drawFlame, setUpFlame} from './flame.js';
import {drawHeader, setUpHeader} from './header.js';
import {drawHolders} from './holders.js';
import {setUpLive} from './live.js';
import {drawMarks, setUpMarks} from './marks.js';
import {drawNeighbours} from './neighbours.js';
import {drawResident} from './resident.js';
import {currentState} from './state.js';
import {drawTable, setUpTable} from './table.js';
import {drawTimeline, setUpTimeline} from './timeline.js';

const panels = [drawHeader, drawAnswer, drawTimeline, drawMarks, drawFlame, drawHolders, drawTable, drawNeighbours, drawResident];

function drawPage() {
  const choice = choose(currentState());
  keepingFocus(() => panels.forEach((draw) => draw(choice)));
}

setUpHeader();
setUpTimeline();
setUpMarks();
setUpLive(drawPage);
setUpFlame();
setUpTable();
addEventListener('popstate', drawPage);
addEventListener('resize', drawPage);
addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target instanceof HTMLInputElement && event.target.type !== 'checkbox') return;
  event.preventDefault();
  byId('search').focus();
});
drawPage();
