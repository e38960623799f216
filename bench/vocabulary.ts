const words = (text: string) => text.trim().split(/\s+/);

/** Roughly in order of frequency. */
export const FUNCTION_WORDS = words(`
  the of and to a in is that for it as with was on be by this are not or from at which but have an they we has if
  can will were all one their there been when more would so no its each other into than only also some these after
  then any such may what about out up do should over most before between because where through both those under
  while however without again never during against already still until since another every rather within whether
`);

export const NOUNS = words(`
  time year people way day thing world school state family student group country problem hand part place case week
  company system program question government number night point home water room area money story fact month book job
  word business issue side kind service friend power hour game line member law city community name team minute idea
  body information parent level office door health person history party result morning reason research moment teacher
  force policy process music market nation plan college interest experience effect field development role effort rate
  heart leader light voice price decision view relationship road difference value building action model season society
  director position player record paper space ground form event matter center project activity table court situation
  cost industry figure street image phone picture practice piece product doctor patient worker movie technology
  computer attention source organization evidence population energy period course summer plant opportunity letter
  condition choice century risk future security board subject officer performance goal order invoice customer account
  database server request response column index migration schema cluster replica backup queue message network socket
  thread window version release branch review contract supplier warehouse shipment payment refund balance budget
  quarter forecast revenue margin audit ticket incident outage threshold latency capacity certificate permission token
  document chapter paragraph sentence translation library museum garden harbor river mountain valley bridge station
  airport journey passenger weather climate harvest kitchen recipe ingredient sample laboratory experiment hypothesis
  molecule protein symptom treatment hospital insurance mortgage tenant election committee treaty witness verdict
  engine battery circuit sensor signal satellite orbit planet ocean island forest village festival audience orchestra
  deadline estimate proposal agenda summary draft appendix footnote diagram spreadsheet formula average exception
`);

export const VERBS = words(`
  use work call ask need seem help turn start show play move live believe happen provide include continue change watch
  follow create allow add open walk offer remember consider appear wait serve expect stay reach remain suggest raise
  pass require report decide pull return explain develop receive agree support produce cover describe increase reduce
  accept improve protect compare measure replace remove discuss prepare deliver collect confirm connect contain convert
  delay deploy detect enable examine export extend filter gather handle ignore import inspect install load lock manage
  merge monitor notice observe paint parse predict prevent publish recover refresh reject repair resolve restore retain
  schedule search select separate sort store suspend test trace update validate borrow climb defend encourage imagine
  announce approve arrange attach calculate celebrate challenge combine complain declare depend design discover explore
`);

export const ADJECTIVES = words(`
  new high large small different important late public bad sure clear recent certain personal current wrong private
  common poor natural significant similar central serious final main general environmental financial dark various entire
  close legal cold nice huge popular traditional cultural strong direct quick quiet rare rough safe sharp slow smooth
  strict sudden typical usual wide accurate active annual brief careful complete consistent constant critical efficient
  equal exact explicit formal frequent gradual immediate independent internal manual mutual narrow normal obvious
  partial permanent precise previous proper regular relative remote secure severe silent steady urgent bright deep
`);

export const SYLLABLES = words(`
  al an ar ba bel ber bra cal car cor da del don dra el en fa fer gan gar hal har il is jo ka kin la len lin lo ma mar
  mi mon na nor ol or pa per qui ra ren ri ro sa sel son sta ta ter ton tri um va ver vi wen wick york zan
`);
